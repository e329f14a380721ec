"""What a function reads from outside itself, and the guards that say whether that still holds."""
