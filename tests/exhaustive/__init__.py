"""The exhaustive search: against brute force, and on programs that would make a false claim."""
