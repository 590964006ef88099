"""The C that lives inside the target, shipped as source."""
