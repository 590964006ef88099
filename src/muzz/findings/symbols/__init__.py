"""From addresses and site numbers to source lines and the names of variables."""
