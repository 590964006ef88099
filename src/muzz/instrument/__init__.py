"""Edits to the program's IR: coverage, scheduling points and the paper's feedback."""
