"""A fuzzer for multithreaded C and C++ programs."""

import os

# NumPy's BLAS, which we never call, would start a spinning thread for each core. This bypasses
# os.environ, from which the program under test gets its environment.
os.putenv("OPENBLAS_NUM_THREADS", "1")
