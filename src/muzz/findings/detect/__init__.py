"""Reads one recorded run, and lists what went wrong in it."""
