"""Makes text that we did not write safe to show."""

import re

# Control characters other than the line feed and the tab, marks that reorder text or break lines,
# lone surrogates (which stand for bytes of a path that are not UTF-8), and two that XML forbids.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Spell out, as in `\\x1b`, each character that a terminal would obey or XML refuse."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    """As `printable`, for text that must not start a line of its own either."""
    return printable(text).replace("\n", "\\n")
