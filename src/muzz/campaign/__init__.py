"""The loop, its folder on disk, and its workers."""
