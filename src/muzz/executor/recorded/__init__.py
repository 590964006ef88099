"""Between the shared block and Python's objects, for one recorded run."""
