"""The mutators, in Python for Numba. See `muzz.search.compiled`."""
