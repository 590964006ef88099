"""The compiler wrappers, and the variants that derive from one user build."""
