"""Compiled programs on disk, so that each is compiled once on a machine.

Loading one runs its code, so the folder must be the user's alone. Whatever else goes wrong with the
folder or a file, the cache is simply empty.
"""

import hashlib
import os
import platform
import secrets
import stat
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

MOST_BYTES = 2**29
_SUFFIX = ".program"


def folder() -> Path | None:
    """`GLMJAX_CACHE`, or else the user's cache folder, unless that is "off" or others can write."""
    chosen, base = os.environ.get("GLMJAX_CACHE"), Path(os.environ.get("XDG_CACHE_HOME", ""))
    if chosen == "off" or sys.platform == "win32":  # where modes do not tell who can write
        return None
    try:
        path = Path(chosen or (base if base.is_absolute() else "~/.cache") / Path("glmjax"))
        (path := path.expanduser()).mkdir(0o700, parents=True, exist_ok=True)
        return path if _is_private(path.stat()) else None
    except (OSError, RuntimeError):  # no home, or a read-only one
        return None


def read(key: str) -> bytes | None:
    """What was written under this key, by this user and this code on this kind of machine."""
    with suppress(OSError):
        if path := _path(key):
            with path.open("rb") as file:
                private = _is_private(os.fstat(file.fileno()))
                seal, content = file.read(32), file.read()
            if private and seal == _seal(path, content):
                with suppress(OSError):
                    os.utime(path)  # the least recently used go first
                return content
    return None


def write(key: str, content: bytes) -> None:
    """Whole or not at all, whatever other processes do meanwhile."""
    if path := _path(key):
        draft = path.with_name(secrets.token_hex(16) + _SUFFIX)
        with suppress(OSError):
            draft.touch(0o600, exist_ok=False)
            draft.write_bytes(_seal(path, content) + content)
            draft.replace(path)
            _trim(path.parent)


def _trim(directory: Path) -> None:
    files = [(path.stat(), path) for path in directory.glob(f"*{_SUFFIX}")]
    room = MOST_BYTES
    for found, path in sorted(files, key=lambda file: -file[0].st_mtime):
        if (room := room - found.st_size) < 0:
            path.unlink(missing_ok=True)


def _is_private(found: os.stat_result) -> bool:
    return found.st_uid == os.getuid() and not found.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _path(key: str) -> Path | None:
    if directory := folder():
        return directory / (hashlib.sha256(_surroundings() + key.encode()).hexdigest() + _SUFFIX)
    return None


def _seal(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


@cache
def _surroundings() -> bytes:
    """A digest of the package's source, and of the processor that programs are compiled for."""
    digest = hashlib.sha256(f"{sys.version} {platform.machine()}".encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    try:
        with open("/proc/cpuinfo") as lines:
            processor = next(line for line in lines if line.startswith(("flags", "Features")))
    except (OSError, StopIteration):
        processor = platform.node()
    digest.update(processor.encode())
    return digest.digest()
