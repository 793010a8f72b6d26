"""A dataset from a formula and a table."""

from collections.abc import Mapping, Sequence
from typing import Any

from glmjax.data.dataset import Dataset
from glmjax.data.options import Options


def from_formula(
    formula: str,
    data: Any,
    *,
    context: Mapping[str, Any],
    weights: Any = None,
    freq_weights: Any = None,
    trials: Any = None,
    offset: Any = None,
    exposure: Any = None,
    cluster: Any = None,
    by: Sequence[str] = (),
    reserved: Sequence[str] = (),
    levels: Sequence[Any] | None = None,
    missing: str = "drop",
    compact: bool = False,
    further: Mapping[str, str] | None = None,
    **groups: Any,
) -> Dataset:
    """Build the design of `formula`, whose names are columns of `data` or entries of `context`.

    Rows with a missing value go first, the design is learnt from the rest, and then rows of zero
    weight go. With no left-hand side, `y` is zero and `response` is empty. `X` is read-only.
    With `compact`, a design that is mostly zeros comes as a `Split`. The designs of `further`
    formulas are built on the same rows. `.` leaves out the `reserved` columns. `groups` are the
    `survey` and `keys` of `Options`.

    >>> table = {"y": [1, 0, 3], "dose": [0.5, None, 2], "site": ["a", "c", "b"]}
    >>> data = from_formula("y ~ log(dose) + site", table, context={})
    >>> data.encoder.terms, data.dropped
    (('Intercept', 'log(dose)', 'site[T.b]'), {'missing dose': 1})
    """
    from glmjax.data.formula.build import build  # formulaic is slow to import

    options = Options(
        weights=weights,
        freq_weights=freq_weights,
        trials=trials,
        offset=offset,
        exposure=exposure,
        cluster=cluster,
        by=by,
        reserved=reserved,
        **groups,
    )
    return build(formula, data, context, options, levels, missing, compact, further)
