"""The structures that Python shares with the compiled mutators."""

import numpy as np

SPAN = np.dtype([("offset", np.int64), ("size", np.int64)])
"""A string of bytes, at `offset` from its table's base."""

TABLE = np.dtype([("spans", np.int64), ("count", np.int64), ("base", np.int64)])
"""Some strings: the address of an array of `SPAN`, and its length."""

DONORS, DICTIONARY, CONSTANTS, OPERANDS, TABLES = range(5)
"""The tables: other inputs, then tokens from the user, the program's code and its comparisons."""

MUTANT = np.dtype(
    [(name, np.int64) for name in ("address", "size", "capacity", "random", "tables")]
)
"""An input that is being changed in place, the random generator's state, and the tables."""

OUTPUT = np.dtype(
    [(name, np.int64) for name in ("arena", "used", "full", "offsets", "sizes", "stride", "count")]
)
"""Where a batch goes. No input begins past `full`. `offsets` and `sizes` are columns of uint32."""
