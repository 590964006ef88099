"""Explains a failing run in words and source lines."""
