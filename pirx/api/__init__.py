"""The public functions that join layers, read the flags or pick a format."""
