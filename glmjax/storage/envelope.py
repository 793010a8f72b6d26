"""The file around a saved model: its format's name, its version and a checksum."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from glmjax.errors import InputError
from glmjax.storage import version1
from glmjax.storage.files import PathLike, replacing

FORMAT, VERSION = "glmjax", 2
_MALFORMED = (
    ArithmeticError,
    AttributeError,
    LookupError,
    MemoryError,
    RecursionError,
    SyntaxError,
    TypeError,
    ValueError,
)


def write(body: dict[str, Any], path: PathLike) -> None:
    """One section of `body` to a line."""
    document = {"format": FORMAT, "version": VERSION, "sha256": _checksum(body), **body}
    with replacing(path) as file:
        for position, (name, section) in enumerate(document.items()):
            file.write(f'{"," if position else "{"}\n  "{name}": ')
            file.write(json.dumps(section, allow_nan=False))
        file.write("\n}\n")


@contextmanager
def read(path: PathLike) -> Iterator[dict[str, Any]]:
    """The body of a file. Whatever the block then finds malformed is reported as damage."""
    content = Path(path).read_bytes()
    try:
        yield _unwrap(json.loads(content), path)
    except InputError:
        raise
    except _MALFORMED as error:
        raise InputError(
            f"{path} is damaged, or is not a saved model ({type(error).__name__}: {error}). "
            "Restore it from a copy, or fit and save again."
        ) from error


def _unwrap(document: Any, path: PathLike) -> dict[str, Any]:
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise InputError(f"{path} is not a saved model. Give a file that `fit.save` wrote.")
    if (version := document.pop("version")) > VERSION:
        raise InputError(
            f"{path} has version {version} of the format, and this glmjax reads up to version "
            f"{VERSION}. Upgrade glmjax."
        )
    if version not in range(1, VERSION + 1):
        raise ValueError(f"there is no version {version}")
    if document.pop("sha256") != _checksum(document):
        raise InputError(
            f"{path} is damaged or was edited: it no longer matches its checksum. Restore it from "
            "a copy, or fit and save again."
        )
    return version1.upgrade(document) if version == 1 else document


def _checksum(body: dict[str, Any]) -> str:
    """Of the values, so that white space and line endings do not matter."""
    text = json.dumps(body, allow_nan=False, separators=(",", ":"))
    return hashlib.sha256(text.encode("ascii")).hexdigest()
