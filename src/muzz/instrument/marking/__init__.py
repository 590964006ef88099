"""Chooses the sites and marks them in the module that every variant derives from."""
