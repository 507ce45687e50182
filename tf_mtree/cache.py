"""The folder for what can be fetched or computed again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """Where parses and downloads are kept."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("MTREE_CACHE") or home / "tf-mtree")
