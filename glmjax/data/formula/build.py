"""The steps from a formula and a table to a dataset."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glmjax.data.columns import Column, as_series, narrow
from glmjax.data.dataset import Dataset, gather
from glmjax.data.formula.coded import fill_compactly
from glmjax.data.formula.design import fill, lay_out, name_columns
from glmjax.data.formula.encoder import FormulaEncoder, Learnt, learn, select_finite, sum_offsets
from glmjax.data.formula.expressions import Expression, counting
from glmjax.data.formula.factors import subset
from glmjax.data.formula.parsing import Parsed, parse
from glmjax.data.formula.scope import Scope
from glmjax.data.formula.values import Labels, evaluate, is_rowwise
from glmjax.data.ledger import Ledger
from glmjax.data.options import Options
from glmjax.data.random import RandomRows
from glmjax.data.response import Classes, Response, read_counts, read_response
from glmjax.data.tables import column_names, read_table
from glmjax.errors import InputError


def build(
    formula: str,
    data: Any,
    context: Mapping[str, Any],
    options: Options,
    levels: Sequence[Any] | None,
    missing: str,
    compact: bool = False,
    further: Mapping[str, str] | None = None,
    states: Mapping[str, dict[str, Any]] | None = None,
) -> Dataset:
    """See `from_formula`. `states` gives expressions their means or knots in advance."""
    parsed, *others = formulas = parse_all(formula, further, Scope(data, context), options.reserved)
    for expression in (part for own in formulas for part in own.expressions) if states else ():
        expression.state.update((states or {}).get(expression.text, {}))
    columns, complete, rows = read_columns(formulas, data, context, options, missing)
    rows.require_some()
    response = _response(parsed.response, columns, rows, options, levels)
    if response.trials is not None and "trials" in options:
        raise InputError(f"`{response.name}` already gives the trials, so leave out `trials=`.")
    rows.require_some()

    def design(
        text: str, parsed: Parsed, sources: Mapping[str, Any], compact: bool = compact
    ) -> tuple[Any, Any, Any]:
        variables = _variables(parsed)
        factors, values, unrepeatable = _learn(parsed, columns, variables, complete, rows, options)
        for name, own in factors.items() if "freq_weights" in options else ():
            if name in unrepeatable or own.expression.learns_by_itself:
                raise _uncounted(name)
        blocks = lay_out(parsed.terms, factors)
        if not any(block.width for block in blocks):
            raise InputError(f"The formula {text!r} gives no columns. Add a term or an intercept.")
        X = (fill_compactly if compact else fill)(blocks, values, rows)
        getattr(X, "dense", X).flags.writeable = False  # the frame shares its memory
        terms, groups = name_columns(blocks)
        offsets = tuple(offset.text for offset in parsed.offsets)
        encoder = FormulaEncoder(
            formula=text,
            terms=terms,
            groups=groups,
            variables=variables,
            levels={name: own.reference_first for name, own in factors.items() if own.levels},
            offset_sources=sources,
            factors=factors,
            blocks=blocks,
            offsets=offsets,
            unrepeatable=unrepeatable,
        )
        return X, encoder, sum_offsets(offsets, values)

    X, encoder, offset = design(formula, parsed, options.offset_sources)
    dataset = gather(X, response, options, rows, encoder, _frame(columns, rows, X, encoder), offset)
    parts = zip((further or {}).items(), others, strict=True)
    designs = {part: design(text, own, {})[:2] for (part, text), own in parts}
    random = []
    for bar, side in parsed.random:
        if side.offsets:
            raise InputError(
                "An offset has no coefficient to vary. Move it out of the random term."
            )
        if any(term.smooth for term in side.terms):
            raise InputError("A smooth cannot be a random slope. Write it as `s(x, by=g)`.")
        Z, own, _ = design(bar.side, side, {}, False)
        keys = {key: rows.select(columns[key]) for key in bar.keys}
        random.append(RandomRows.of(own, Z, keys, bar.correlated))
    return replace(dataset, further=designs, random=tuple(random)) if designs or random else dataset


def parse_all(
    formula: str, further: Mapping[str, str] | None, scope: Scope, reserved: Iterable[str]
) -> list[Parsed]:
    """The main formula, and then each further one."""
    main = parse(formula, scope, reserved := [*reserved])
    reserved += main.not_predictors
    return [main, *(_parse_further(text, scope, reserved) for text in (further or {}).values())]


def _parse_further(formula: str, scope: Scope, reserved: Sequence[str]) -> Parsed:
    parsed = parse(formula, scope, reserved)
    if parsed.random:
        raise InputError(
            f"Random effects belong to the main formula. Take them out of {formula!r}."
        )
    if parsed.response or parsed.offsets:
        raise InputError(
            f"In `formulas`, {formula!r} may have no response or offset. Write it like '~ x', with "
            "an exposure as a term, such as `log(time)`."
        )
    return parsed


def extend(
    parsed: Parsed,
    sample: Dataset,
    columns: Mapping[str, Column],
    rows: Ledger,
    options: Options,
    levels: Sequence[Any] | None,
) -> Dataset | None:
    """Further rows, encoded as the `sample` was."""
    response = _response(parsed.response, columns, rows, options, levels)
    if not len(rows):
        return None

    def design(encoder: Any) -> tuple[Any, Any]:
        return encoder.design(columns, rows, compact=True)

    X, offset = design(sample.encoder)
    further = {part: (design(own)[0], own) for part, (_, own) in sample.further.items()}
    data = gather(X, response, options, rows, sample.encoder, None, offset)
    return replace(data, further=further)


def _variables(parsed: Parsed) -> tuple[str, ...]:
    right = (*parsed.factors.values(), *parsed.offsets)
    return tuple(dict.fromkeys(name for part in right for name in part.variables))


def read_columns(
    formulas: Sequence[Parsed],
    data: Any,
    context: Mapping[str, Any],
    options: Options,
    missing: str,
    labels: pd.Index | None = None,
) -> tuple[dict[str, Column], Ledger, Ledger]:
    """The columns used, the rows with no missing value, and those of them that have weight."""
    used = [name for own in formulas for part in own.expressions for name in part.variables]
    known = set(column_names(data))
    own = [name for name in used if name in known]
    columns, rows = read_table(data, (*own, *options.names.values()), missing)
    rows.labels = rows.labels if labels is None else labels
    columns |= {name: rows.align(context[name], name) for name in used if name not in known}
    for name in used:
        rows.drop_missing(columns[name], name)
    options.read(columns, rows)
    options.drop_weightless(rows, ["freq_weights"])  # as if they had never been there
    complete = copy.copy(rows)
    options.drop_weightless(rows, ["weights", "trials"])
    return columns, complete, rows


def _response(
    expression: Expression | None,
    columns: Mapping[str, Column],
    rows: Ledger,
    options: Options,
    levels: Sequence[Any] | None,
) -> Response:
    if expression is None:
        return Response("", np.zeros(len(rows)))
    name, used = expression.text, select_finite(columns, expression.variables, rows)
    counts = options.numbers("freq_weights", rows)
    value = evaluate(expression, used, rows, counting(counts))
    if counts is not None and (
        expression.learns_by_itself or not is_rowwise(expression, used, rows)
    ):
        raise _uncounted(name)
    if isinstance(value, Labels):
        listed = (
            None
            if value.marked is None or value.marked.levels is None
            else list(value.marked.levels)
        )
        if isinstance(levels, Classes) and levels.levels is None:
            levels = levels._replace(levels=listed)
        levels = listed if levels is None else levels
        labels = value.distinct if value.marked is None else pd.Categorical(value.distinct)
        return read_response(labels[value.codes], name, levels, rows)
    match list(value.columns.values()):
        case [y]:
            return read_response(y, name, levels, rows)
        case [successes, failures] if not isinstance(levels, Classes):
            return read_counts(successes, failures, name, rows)
    raise InputError(
        f"The response `{name}` has {len(value.columns)} columns. "
        "Give one, or two as `cbind(successes, failures)`."
    )


def _learn(
    parsed: Parsed,
    columns: Mapping[str, Column],
    variables: Sequence[str],
    complete: Ledger,
    rows: Ledger,
    options: Options,
) -> Learnt:
    """Learn means and knots from `rows`, which have weight, and levels from the `complete` rows.

    If rows with no weight hold values that cannot be evaluated, learn without them.
    """
    counts = options.numbers("freq_weights", complete)
    if len(rows) == len(complete):
        return learn(parsed, select_finite(columns, variables, rows), rows, counts)
    weighty = np.isin(complete.select(np.arange(rows.n_input)), np.asarray(rows.kept))
    counts = weighty * (1.0 if counts is None else counts)
    try:
        learnt = learn(parsed, select_finite(columns, variables, complete), complete, counts)
    except InputError:
        learnt = None
    if learnt is None or learnt.unrepeatable:
        return _learn(parsed, columns, variables, rows, rows, options)
    return learnt._replace(values={name: subset(v, weighty) for name, v in learnt.values.items()})


def _uncounted(text: str) -> InputError:
    return InputError(
        f"`{text}` depends on the other rows, and would count each once, whatever its frequency "
        "weight. Use `center(x)` or `scale(x)`, which allow for them, or compute the column "
        "beforehand."
    )


def _frame(
    columns: Mapping[str, Column], rows: Ledger, X: np.ndarray, encoder: FormulaEncoder
) -> pd.DataFrame:
    """A copy of the columns used. Those that are in the design as they stand are views of it."""
    index, copies, plain = rows.select(rows.index), {}, encoder.groups.keys() & encoder.variables
    for name, column in columns.items():
        if column.dtype == np.float64 and name in plain:
            column = X[:, encoder.groups[name][0]]
        else:
            column = narrow(column.copy() if rows.kept is None else rows.select(column))
        copies[name] = as_series(column, index)
    return pd.DataFrame(copies, index, copy=False)
