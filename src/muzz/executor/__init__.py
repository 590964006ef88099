"""Runs batches of (input, schedule) and returns what was observed."""
