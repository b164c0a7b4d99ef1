"""Where compiled kernels and embeddings are kept between runs."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """Return the folder, which need not exist. Without a home to hold it, raise RuntimeError."""
    if chosen := os.environ.get("GPUCLUST_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gpuclust")
