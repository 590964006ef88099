"""Sharing a folder with AFL++ and its tools."""
