"""Where muzz keeps what it can make again."""

import os
from pathlib import Path

import platformdirs


def cache_directory() -> Path:
    """The folder for derived files: `MUZZ_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("MUZZ_CACHE") or platformdirs.user_cache_path("muzz")).absolute()
