"""Benchmarks on the small buggy programs."""
