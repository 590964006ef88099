"""Reads ELF files, and what the compiler wrappers embed in them."""
