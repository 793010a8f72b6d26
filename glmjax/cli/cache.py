"""Compiled programs, kept between runs of the command."""

import os
import stat
import sys
from pathlib import Path


def private_folder() -> Path | None:
    """A folder that only this user can reach, if one can be had: JAX runs what it finds there."""
    if sys.platform == "win32":
        return None
    try:
        base = Path(os.environ.get("XDG_CACHE_HOME", ""))
        folder = (base if base.is_absolute() else Path.home() / ".cache") / "glmjax"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        found = folder.lstat()
    except (OSError, RuntimeError):  # no home, or a read-only one
        return None
    private = found.st_mode == stat.S_IFDIR | 0o700 and found.st_uid == os.getuid()
    return folder if private else None


def keep_compilations() -> None:
    """Unless JAX is already running, or the user has a cache of their own."""
    if "jax" in sys.modules or "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    if folder := private_folder():
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
