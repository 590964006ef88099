"""Benchmarks on the real programs."""
