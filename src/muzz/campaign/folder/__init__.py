"""A campaign's folder on disk: its layout, and how it is written and read."""
