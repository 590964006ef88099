"""Finds out which tests there are, and how each is started."""
