"""Lists of terms and rows, for messages."""

from collections.abc import Sequence
from typing import Any

from glmjax.estimation.counts import Marked


def listing(items: Sequence[Any], most: int = 6) -> str:
    """`a, b and c`, cut short if there are many."""
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def rows_named(labels: Sequence[Any]) -> str:
    return f"row {labels[0]}" if len(labels) == 1 else f"{len(labels):,} rows ({listing(labels)})"


def marked_rows(marked: Marked) -> str:
    """As `rows_named`, from the first few labels."""
    if (unnamed := marked.size - len(marked.first)) == 0:
        return rows_named(marked.first)
    return f"{marked.size:,} rows ({', '.join(marked.first)} and {unnamed:,} more)"
