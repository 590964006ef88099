"""Turns the bitcode of the user's build into the variants that muzz runs."""
