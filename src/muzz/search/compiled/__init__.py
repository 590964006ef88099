"""Python that is too hot to interpret is compiled by Numba, once, into a shared library.

Importing Numba takes most of a second, so only the process that compiles imports such code. The
library needs neither Python nor Numba's runtime, so a target can load it too. The code may
therefore slice and index arrays, but can neither allocate one nor raise.
"""
