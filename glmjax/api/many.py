"""`gj.glm_many`, `gj.glm_by` and `gj.glm_scan`: thousands of labelled fits at once."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from glmjax.api import hierarchies
from glmjax.api.arguments import callers_names, float64_model, hold_table, join, read_rows
from glmjax.catalogue import choose, choose_solver
from glmjax.checks import check_response, check_shrinkage, check_trials
from glmjax.core.family import Family
from glmjax.core.link import Link
from glmjax.core.model import Model
from glmjax.core.penalty import Penalty
from glmjax.core.status import Status, endings
from glmjax.data import Dataset
from glmjax.data.cells import Cells, columns_taken, is_matrix, read_cells
from glmjax.data.ledger import Ledger
from glmjax.data.response import Classes, read_response
from glmjax.data.tables import is_table, read_table
from glmjax.errors import FitWarning, InputError
from glmjax.fitting.batch import Plan
from glmjax.inference.covariance import check_options
from glmjax.many import shrinkage
from glmjax.many.batch import Batch
from glmjax.many.groups import Groups
from glmjax.many.responses import Responses
from glmjax.many.scan import CANDIDATE, Scan
from glmjax.refusals import Refusal
from glmjax.results.many import Results
from glmjax.results.table import FittedTable

_FEW_DF, _MANY_RESPONSES = 20, 100  # where shrinking theta becomes the default
_WIDEST_DENSE = 128
B = TypeVar("B", bound=Batch)


def glm_many(
    formula: Any,
    data: Any = None,
    family: str | Family = "gaussian",
    link: str | Link | None = None,
    *,
    responses: Any,
    size_factors: bool = False,
    shrink: bool | None = None,
    formulas: Mapping[str, str] | None = None,
    cov: str | None = None,
    cluster: Any = None,
    penalty: Penalty | None = None,
    bounds: Any = None,
    method: str = "ml",
    reml: bool | None = None,
    quadrature: int | None = None,
    knots: Mapping[str, Any] | None = None,
    distributed: bool = False,
    **options: Any,
) -> Results:
    """Fit each column of `responses` on one design.

    Args:
        formula: One-sided, such as `"~ condition + batch"`. Or a design matrix, with no `data`.
        responses: Rows by responses: an array, a table, a SciPy sparse matrix, or a list of the
            data's columns. A missing cell is left out of that response's fit alone.
        size_factors: Use each row's median-of-ratios depth as its exposure, as for RNA-seq.
        shrink: Whether to shrink the negative binomial's thetas toward a trend. By default they
            are if there are at least 100 responses and under 20 residual degrees of freedom,
            where p-values with each response's own theta are far too small.
        formulas: For a family's further parameters, as in `glm`.
        cov: The kind of standard errors, with the same default as in `glm`.
        cluster: For clustered errors, as in `glm`.
        penalty: For every model, as in `glm`.
        bounds: Likewise.
        reml: For random effects, as in `glm`.
        quadrature: Likewise.
        knots: For smooths, as in `glm`.
        distributed: Share the models among the processes of `jax.distributed`, which must all
            make this call with the same data.
        **options: `weights`, `freq_weights`, `trials`, `offset`, `exposure` and `missing`, as in
            `glm`. All but `freq_weights` may also have a value for each cell.

    >>> counts = {"a": [1, 3, 8, 12], "b": [5, 5, 2, 3]}
    >>> fits = glm_many("~ treated", {"treated": [0, 0, 1, 1]}, "poisson", responses=counts)
    >>> np.exp(fits.coef["treated"]).round(2).to_dict()
    {'a': 5.0, 'b': 0.5}
    """
    call, model = dict(locals()), float64_model(family, link, method, formulas)
    check_options(cov, cluster is not None)
    if data is not None and not isinstance(formula, str):
        raise InputError("A design matrix takes no `data`. Leave it out, and name `family=`.")
    if options.get("levels") is not None and not model.family.categorical:
        raise InputError("`levels` is for classes. Leave it out, and code a yes or no as 1 or 0.")
    matrices = {name: value for name, value in options.items() if is_matrix(value)}
    by_row = {name: value for name, value in options.items() if name not in matrices}
    formula, data, table = hold_table(formula, data)
    by_model = (responses, *matrices.values())
    reserved = [name for cells in by_model for name in columns_taken(cells, formula, table)]
    if table is not data:
        data = np.zeros(len(read_table(table, ())[1]) if is_table(table) else np.shape(table)[0])
    read = partial(
        read_rows,
        formula=formula,
        data=data,
        context=hierarchies.with_knots(callers_names(), knots),
        reserved=reserved,
        cluster=cluster,
        compact=True,
    )
    if model.family.categorical:
        levels = by_row.pop("levels", None)
        _, rows = read(float64_model("gaussian", None, "ml"), options=by_row)
        model, rows, y = _as_classes(
            model, rows, read_cells(responses, rows, table, "responses"), levels
        )
    else:
        model, rows = read(model, options=by_row, formulas=formulas)
        y = read_cells(responses, rows, table, "responses")
    if table is data and rows.response:
        raise InputError(
            f"Leave `{rows.response}` out of the formula: the responses come from `responses=`."
        )
    check_trials(model.family, options.get("trials"))
    by_cell = {
        name: _like(y, read_cells(value, rows, table, name), name)
        for name, value in matrices.items()
    }
    if size_factors:
        depth = np.log(shrinkage.size_factors(y))
        rows = replace(rows, offset=depth if rows.offset is None else rows.offset + depth)
    model, rows = hierarchies.attach(model, rows, call)
    batch = Responses(model, _own(rows), y.names, y, by_cell, distributed=distributed, cov=cov)
    batch = _with_penalty(batch, penalty, bounds)

    df_resid = rows.nobs - rows.X.shape[1]
    if shrink is None:
        shrink = (
            bool(model.family.nuisance)
            and not (batch.penalty or rows.dependence)
            and df_resid < _FEW_DF
            and len(y.names) >= _MANY_RESPONSES
        )
    if not shrink:
        return _announce(Results(batch, batch.fit(with_errors=True), FittedTable.of(table, by_row)))
    if rows.dependence:
        raise InputError("Thetas are shrunk for independent rows only. Leave out `shrink`.")
    if not model.family.nuisance:
        raise InputError('shrink=True is for family="negative_binomial", whose theta is estimated.')
    batch = replace(batch, data=replace(batch.data, X=np.asarray(batch.data.X)))
    if rows.nobs <= np.linalg.matrix_rank(batch.data.X):
        raise InputError(
            "Theta cannot be estimated without replicates. Give one, or use fewer terms."
        )
    batch = replace(batch, model=model.replace(family=model.family.fixed(np.ones(1))))
    alpha, df = shrinkage.shrink(batch)
    batch = replace(batch, alpha=alpha, variance_df=df)
    fits = batch.fit(with_errors=True)
    fits.theta[:] = np.where(np.isfinite(fits.coef).any(axis=1), 1 / alpha, np.nan)
    notes = [
        "Each theta is a Cox-Reid estimate shrunk toward a trend, and tests allow for its error."
    ]
    if not batch.has_offset():
        notes.append(
            "The rows are taken to have equal depth. If they differ, pass size_factors=True."
        )
    return _announce(Results(batch, fits, FittedTable.of(table, by_row), notes))


def glm_by(
    formula: str,
    data: Any,
    family: str | Family = "gaussian",
    link: str | Link | None = None,
    *,
    by: str | Sequence[str],
    formulas: Mapping[str, str] | None = None,
    cov: str | None = None,
    cluster: Any = None,
    penalty: Penalty | None = None,
    bounds: Any = None,
    method: str = "ml",
    reml: bool | None = None,
    quadrature: int | None = None,
    knots: Mapping[str, Any] | None = None,
    distributed: bool = False,
    **options: Any,
) -> Results:
    """Fit one model to each group of rows.

    Levels, knots and centres come from the whole data, so a term means the same in every group.
    It is NaN in a group that lacks its level, or the reference level that it is compared with.

    Args:
        by: The column, or columns, whose values define the groups.
        formulas: For a family's further parameters, as in `glm`.
        cov: The kind of standard errors, with the same default as in `glm`.
        cluster: For clustered errors, as in `glm`.
        penalty: For every model, as in `glm`.
        bounds: Likewise.
        reml: For random effects, as in `glm`.
        quadrature: Likewise.
        knots: For smooths, as in `glm`.
        distributed: Share the models among the processes of `jax.distributed`, which must all
            make this call with the same data.
        **options: The per-row options of `glm`, `levels` and `missing`.

    >>> sales = {"store": list("aaabbb"), "price": [1, 2, 3] * 2, "sold": [9, 7, 5, 4, 3, 2]}
    >>> glm_by("sold ~ price", sales, by="store").coef["price"].round(2).to_dict()
    {'a': -2.0, 'b': -1.0}
    """
    call, model = dict(locals()), float64_model(family, link, method, formulas)
    check_options(cov, cluster is not None)
    names = [by] if isinstance(by, str) else list(by)
    if not (names and all(isinstance(text, str) for text in (formula, *names))):
        raise InputError(
            "glm_by needs a formula, and the name of a column, or a list of them, as `by`."
        )
    formula, data, table = hold_table(formula, data)
    model, rows = read_rows(
        model,
        formula,
        data,
        hierarchies.with_knots(callers_names(), knots),
        options,
        formulas,
        by=names,
        cluster=cluster,
        compact=True,
    )
    assert rows.groups is not None
    codes, labels = rows.groups
    model, rows = hierarchies.attach(model, rows, call)
    batch = Groups(model, _own(rows), labels, codes, distributed=distributed, cov=cov)
    batch = _with_penalty(batch, penalty, bounds)
    fits = batch.fit(with_errors=True)
    if np.all(fits.status == Status.INVALID) or not rows.response:
        check_response(model.family, rows)
    return _announce(Results(batch, fits, FittedTable.of(table, options)))


def glm_scan(
    formula: Any,
    data: Any,
    family: str | Family = "gaussian",
    link: str | Link | None = None,
    *,
    candidates: Any,
    test: str = "fit",
    missing_value: float | None = None,
    formulas: Mapping[str, str] | None = None,
    cov: str | None = None,
    cluster: Any = None,
    penalty: Penalty | None = None,
    bounds: Any = None,
    method: str = "ml",
    reml: bool | None = None,
    quadrature: int | None = None,
    knots: Mapping[str, Any] | None = None,
    distributed: bool = False,
    **options: Any,
) -> Results:
    """Add each column of `candidates` in turn to a base model, as the last term, `candidate`.

    Args:
        formula: The base model, as in `glm`.
        data: The table, or with a matrix the response.
        candidates: Rows by candidates, in any numeric dtype, dense or sparse. Each is fitted on the
            rows where it is not missing.
        test: `"score"` skips the fits: estimates are one step from the base model, and the
            candidate's p-value is the score test's.
        missing_value: The code for a missing cell, for integers, which have no NaN.
        method: `"firth"` gives rare candidates finite estimates and penalised tests.
        formulas: For a family's further parameters, as in `glm`.
        cov: The kind of standard errors, with the same default as in `glm`.
        cluster: For clustered errors, as in `glm`.
        penalty: For every model, as in `glm`.
        bounds: Likewise.
        reml: For random effects, as in `glm`.
        quadrature: Likewise.
        knots: For smooths, as in `glm`.
        distributed: Share the models among the processes of `jax.distributed`, which must all
            make this call with the same data.
        **options: The per-row options of `glm`, `levels` and `missing`.

    >>> people = {"height": [160, 165, 170, 175, 180, 185]}
    >>> variants = {"v1": [0, 0, 1, 1, 2, 2], "v2": [0, 1, 0, 1, 0, 1]}
    >>> glm_scan("height ~ 1", people, candidates=variants).coef["candidate"].round(1).to_dict()
    {'v1': 10.0, 'v2': 5.0}
    """
    call, model = dict(locals()), float64_model(family, link, method, formulas)
    check_options(cov, cluster is not None)
    formula, data, table = hold_table(formula, data)
    reserved = columns_taken(candidates, formula, table)
    model, rows = read_rows(
        model,
        formula,
        data,
        hierarchies.with_knots(callers_names(), knots),
        options,
        formulas,
        reserved=reserved,
        cluster=cluster,
        compact=True,
    )
    check_response(model.family, rows)
    score = choose("test", test, ("fit", "score")) == "score"
    if score and method != "ml":
        raise InputError(f"The score test needs no fit, so it takes no method={method!r}.")
    if score and model.family.joint:
        raise Refusal.SCORE_TEST.error()
    if CANDIDATE in rows.encoder.variables:
        raise InputError(f"The base model has a term called `{CANDIDATE}`. Rename that column.")
    cells = read_cells(candidates, rows, table, "candidates")
    if missing_value is None:
        _refuse_missing_codes(cells)
    elif not np.isnan(missing_value):
        cells = replace(cells, missing_value=missing_value)
    if score and (penalty or bounds):
        raise Refusal.PENALIZED_ERRORS.error()
    rows = replace(rows, X=np.asarray(rows.X)) if score else rows
    model, rows = hierarchies.attach(model, rows, call)
    if score and rows.dependence:
        raise InputError('A score test takes the rows one at a time. Use test="fit".')
    batch = Scan(model, _own(rows), cells.names, cells, distributed=distributed, cov=cov)
    batch = _with_penalty(batch, penalty, bounds)
    notes = [
        "Estimates are one step from the base model, and `candidate` has a score test."
    ] * score
    if score and batch.may_be_robust().any():
        raise InputError(
            "The score test rests on the likelihood, and would ignore this model's robust errors. "
            'Use test="fit", or cov="model" with no `cluster`.'
        )
    fits = batch.fit(plan=Plan("cold", score_test=score), with_errors=True)
    return _announce(Results(batch, fits, FittedTable.of(table, options), notes, _score_test=score))


def _own(rows: Dataset) -> Dataset:
    """With a design that the caller cannot change. A narrow one is fastest dense, in chunks."""
    if isinstance(rows.X, np.ndarray):
        return replace(rows, X=rows.X.copy(order="K")) if rows.frame is None else rows
    return replace(rows, X=np.asarray(rows.X)) if rows.X.shape[1] <= _WIDEST_DENSE else rows


def _with_penalty(batch: B, penalty: Penalty | None, bounds: Any) -> B:
    if not (penalty or bounds):
        return batch
    choose_solver("newton", batch.model.method, penalty, bounds)
    if batch.cov or batch.data.clusters:
        raise Refusal.PENALIZED_ERRORS.error()
    return replace(batch, penalty=check_shrinkage(penalty or Penalty(0), bounds, batch.encoder))


def _as_classes(model: Model, rows: Dataset, y: Cells, levels: Any) -> tuple[Model, Dataset, Cells]:
    """Responses that are coded by numbers. All models have the classes that any of them has."""
    values = y.columns(np.arange(len(y.names))).T
    present = ~np.isnan(values)
    coded = read_response(
        values[present], "responses", Classes(levels, False), Ledger(int(present.sum()))
    )
    codes = np.full(values.shape, np.nan)
    codes[present] = coded.y
    return *join(model, replace(rows, classes=coded.classes)), Cells(codes, y.names)


def _like(y: Cells, cells: Cells, name: str) -> Cells:
    if name not in ("weights", "trials", "offset", "exposure") or len(cells.names) != len(y.names):
        raise InputError(
            f"`{name}` needs a value for each row or, unless it is `freq_weights`, "
            "for each cell of `responses`."
        )
    if cells.names.isin(y.names).any() and not cells.names.equals(y.names):
        raise InputError(
            f"The columns of `{name}` are in another order than the responses, or not all the "
            "same. Give it the responses' columns, in their order."
        )
    return cells


def _refuse_missing_codes(cells: Cells) -> None:
    """Genotypes of 0, 1 and 2 with one negative code are a trap: the code means missing."""
    if cells.values.dtype.kind != "i" or (code := cells.values.min()) >= 0:
        return
    if cells.values.max() == 2 and code != -2:
        raise InputError(
            f"`candidates` runs from {code} to 2, like genotypes with a code for missing. Pass "
            f"missing_value={code}, or missing_value=np.nan if {code} is a real value."
        )


def _announce(results: Results) -> Results:
    """Warn, once, if any model is not an ordinary one."""
    fits, findings = results._fits, []
    if np.any(fits.status != Status.CONVERGED):
        findings.append(f"{endings(fits.status, 'models')}. See `.status`")
    if lost := (fits.robust & (np.isnan(fits.se) & np.isfinite(fits.coef)).any(axis=1)).sum():
        findings.append(f"{lost:,} of the models lack a robust standard error. See `.se`")
    if findings:
        message = f"{'. '.join(findings)}, and `results[name]` for a model's diagnosis."
        warnings.warn(message, FitWarning, stacklevel=3)
    return results
