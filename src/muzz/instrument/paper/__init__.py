"""The instrumentation of the MUZZ paper, for the variants that the kernel schedules."""
