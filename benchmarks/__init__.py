"""Measures muzz beside AFL++ and libFuzzer, on real programs and on the bug suite."""
