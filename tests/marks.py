"""Reads the expectations that a test program carries in its comments."""

import re


def header(source, name):
    """The words of the line `// name: ...`."""
    found = re.search(rf"^// {name}: (.*)", source.read_text(), re.MULTILINE)
    return found[1].split() if found else []


def marked_lines(source, mark):
    """The numbers of the lines that end in `// mark`."""
    lines = enumerate(source.read_text().splitlines(), 1)
    return [number for number, line in lines if line.endswith(f"// {mark}")]
