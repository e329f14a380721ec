"""The models that loop, written in Python. This code is converted like a user's, so it traces as loops."""
