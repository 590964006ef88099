"""The analysis of traces, in Python for Numba. See `muzz.search.compiled`."""
