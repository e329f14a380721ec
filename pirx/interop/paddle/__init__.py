"""Paddle's PIR files: reading, lowering and writing back."""
