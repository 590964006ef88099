"""Benchmarks of long, large and interrupted campaigns."""
