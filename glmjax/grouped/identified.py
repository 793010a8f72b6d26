"""Random terms whose variances the rows cannot tell."""

from collections.abc import Sequence

import numpy as np

from glmjax.data import Dataset
from glmjax.data.groupings import is_nested
from glmjax.data.random import RandomRows
from glmjax.errors import InputError


def require_identified(terms: Sequence[RandomRows], rows: Dataset, linear: bool) -> None:
    seen: set[tuple[frozenset[str], str]] = set()
    for term, _, _ in terms:
        if term.count < 2:
            raise InputError(
                f"`{term.name}` has one level in the rows used, and a variance needs several. "
                "Leave its random term out."
            )
        if linear and term.count >= rows.nobs:
            raise InputError(
                f"`{term.name}` has a level for every row, so its variance cannot be told from the "
                "residual's. Leave its random term out, or check the column."
            )
        for name in term.side.terms:
            if (key := (frozenset(term.keys), name)) in seen:
                raise InputError(
                    f"`{name}` varies by `{term.name}` in two random terms. Keep one. A term has "
                    f"an intercept unless it is written like `(0 + x | {term.name})`."
                )
            seen.add(key)
    for own in terms:
        _require_own_variance(own, terms, rows, linear)


def _require_own_variance(
    own: RandomRows, terms: Sequence[RandomRows], rows: Dataset, linear: bool
) -> None:
    term = own.term
    if linear and term.correlated and term.count * own.Z.shape[1] >= rows.nobs:
        raise InputError(
            f"The random term for `{term.name}` has {term.count * own.Z.shape[1]:,} effects for "
            f"{rows.nobs:,.10g} rows, so its variances cannot be told from the residual's. Drop "
            "one of its columns."
        )
    binary = (
        rows.response
        and rows.trials is None
        and rows.weights is None
        and np.isin(rows.y, (0, 1)).all()
    )
    if binary and term.count >= rows.nobs:
        raise InputError(
            f"`{term.name}` has a level for every row, and one yes or no shows no variance. Leave "
            "its random term out, or check the column."
        )
    for other in terms:
        alike = other.term.name != term.name and other.term.count == term.count
        if (
            alike
            and {*other.term.side.terms} & {*term.side.terms}
            and is_nested(own.codes, other.codes)
        ):
            raise InputError(
                f"`{term.name}` and `{other.term.name}` group the rows alike, so their variances "
                "cannot be told apart. Keep one."
            )
