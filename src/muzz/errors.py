"""The one exception that reaches users."""


class MuzzError(Exception):
    """Bad usage or set-up. The message names the cause and the remedy; the exit status is 2."""
