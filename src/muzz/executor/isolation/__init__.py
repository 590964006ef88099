"""Runs a program in namespaces, where the kernel keeps it from all that is outside the run."""
