"""Runs a stored finding again: in its own build, in another, or under gdb."""
