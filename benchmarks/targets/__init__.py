"""The real programs that are measured, and how each is fetched and built."""
