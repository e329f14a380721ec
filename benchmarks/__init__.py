"""pirx beside its peers. `python -m benchmarks.run` prints the tables of docs/performance.md."""
