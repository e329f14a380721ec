"""The kinds of value that traced code holds, and how each is read, written and joined."""
