"""Decides whether a failure is real, and whether the user wants to hear of it."""
