from pirx.cli import main

main()
