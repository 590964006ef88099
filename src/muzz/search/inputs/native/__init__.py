"""The mutators, in Python for Numba. Only the process that compiles them imports this package.

Importing Numba takes most of a second, so `muzz.search.inputs.library` has this code compiled once
into a shared library. That library needs neither Python nor Numba's runtime, so a target can load
it too. The code may therefore slice and index arrays, but can neither allocate one nor raise.
"""
