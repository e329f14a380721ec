"""Paddle 2's `.pdmodel` files: a protobuf of blocks, whose ops read and write named variables."""
