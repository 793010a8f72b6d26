"""`gj.glm_path`: ridge, lasso and elastic-net paths, with cross-validation."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from glmjax.api.arguments import callers_names, float64_model, hold_table, read_rows
from glmjax.checks import check_response, check_shrinkage
from glmjax.core.block import Block
from glmjax.core.family import Family
from glmjax.core.link import Link
from glmjax.core.penalty import Penalty
from glmjax.core.solution import Failure, Solution
from glmjax.data.spelling import has_bar
from glmjax.errors import ConvergenceError, InputError
from glmjax.estimation.estimate import Estimate, secure
from glmjax.estimation.posing import pose
from glmjax.fitting.path import Tracker
from glmjax.inference.validation import assign_folds, cross_validate
from glmjax.numerics.threads import one_blas_thread, with_progress
from glmjax.results.diagnosis import require_penalized
from glmjax.results.path import Path
from glmjax.results.table import FittedTable


def glm_path(
    formula: Any,
    data: Any,
    family: str | Family = "gaussian",
    link: str | Link | None = None,
    *,
    formulas: Mapping[str, str] | None = None,
    l1_ratio: float = 1.0,
    lambdas: Any = None,
    n_lambdas: int | None = None,
    min_ratio: float | None = None,
    standardize: bool = True,
    penalty_factor: Any = None,
    bounds: Any = None,
    cv: Any = None,
    cv_groups: Any = None,
    seed: int | None = None,
    **options: Any,
) -> Path:
    """Fit an elastic net at each of a sequence of lambdas. `Penalty` gives the objective.

    Args:
        formula: As in `glm`. A matrix gets no intercept added; its constant column is one.
        data: The table, or with a matrix the response.
        formulas: For a family's further parameters, as in `glm`.
        l1_ratio: 1 is the lasso and 0 is ridge.
        lambdas: By default `n_lambdas` (100) values, evenly spaced in the logarithm, from the least
            that makes every penalised coefficient zero down to `min_ratio` times that. The default
            ratio is 0.0001, or 0.01 if there are more columns than rows.
        penalty_factor: A multiplier for each term but the intercept, or a dict by term.
        bounds: As in `glm`.
        cv: The number of folds, which are balanced in the response; or each row's fold, as an
            array or a column's name.
        cv_groups: An array or a column's name. Rows of one group stay in one fold.
        seed: For the assignment of folds. The default is 0.
        **options: The per-row options of `glm`, `levels` and `missing`.

    >>> data = {"y": [1, 2, 4, 5], "x": [1, 2, 3, 4], "noise": [1, -1, -1, 1]}
    >>> glm_path("y ~ .", data, lambdas=[0.5]).coef.round(2).to_numpy().tolist()
    [[0.62, 0.95, 0.0]]
    """
    model, counted = float64_model(family, link, "ml", formulas), isinstance(cv, int | np.integer)
    if not counted and (cv_groups is not None or seed is not None):
        raise InputError("`cv_groups` and `seed` need the number of folds, such as cv=10.")
    if lambdas is not None and (n_lambdas is not None or min_ratio is not None):
        raise InputError("`n_lambdas` and `min_ratio` choose the lambdas. Give them or `lambdas`.")
    formula, data, table = hold_table(formula, data)
    given = FittedTable.of(table, options)
    if isinstance(formula, str) and has_bar(formula):
        raise InputError("A path takes no random effects. Write the grouping as a factor, `C(g)`.")
    model, rows = read_rows(
        model,
        formula,
        data,
        callers_names(),
        options,
        formulas,
        compact=True,
        cluster=cv_groups if counted else cv,
    )
    if rows.encoder.smooths:
        raise InputError("A path takes no smooths. Use a spline of fixed size, as `ns(x, df=4)`.")
    check_response(model.family, rows)
    shrinkage = check_shrinkage(
        Penalty(0, l1_ratio, penalty_factor, standardize), bounds, rows.encoder
    )
    problem = pose(model, rows, shrinkage).map(Block.complete)
    folds = rows.clusters[0] if rows.clusters else None
    folds = assign_folds(problem.rows.first.y, cv, folds, seed or 0) if counted else folds

    with one_blas_thread, np.errstate(all="ignore"):
        tracker = Tracker(problem)
        strengths = (
            _check_lambdas(lambdas)
            if lambdas is not None
            else _spaced(tracker, rows.X.shape, n_lambdas, min_ratio)
        )
        falling, back = np.unique(-strengths, return_inverse=True)
        fits = list(with_progress(tracker.follow(-falling), len(falling), " lambdas"))
        failed = len(fits) < len(falling)
        solution = Solution(
            tracker.reported_origin if failed else fits[0], None, tracker.sweeps, Failure(failed)
        )
        shrinkage = shrinkage.at(-falling[len(fits) if failed else 0])
        first = require_penalized(
            secure(rows, lambda rows: Estimate(model, rows, solution, shrinkage))
        )
        if folds is None:
            return Path(first, strengths, np.array(fits)[back], None, given)
        mean, se = cross_validate(problem, -falling, folds)
    if np.isinf(mean).all():
        raise ConvergenceError(
            "At every lambda, some fold failed or gave a held-out row no probability. "
            "Use larger lambdas."
        )
    return Path(first, strengths, np.array(fits)[back], (mean[back], se[back]), given)


def _check_lambdas(lambdas: Any) -> np.ndarray:
    strengths = pd.to_numeric(np.ravel(lambdas), errors="coerce").astype(float)
    if not len(strengths) or not np.all(good := (strengths >= 0) & (strengths < np.inf)):
        found = f"holds {np.ravel(lambdas)[good.argmin()]}" if len(strengths) else "is empty"
        raise InputError(f"lambdas {found}. Each lambda must be a finite number, and not negative.")
    return strengths


def _spaced(
    tracker: Tracker, shape: tuple[int, ...], count: int | None, min_ratio: float | None
) -> np.ndarray:
    count = 100 if count is None else count
    min_ratio = (1e-4 if shape[0] > shape[1] else 1e-2) if min_ratio is None else min_ratio
    if not (isinstance(count, int | np.integer) and 1 <= count <= 10_000 and 0 < min_ratio < 1):
        raise InputError("n_lambdas must be from 1 to 10,000, and min_ratio between 0 and 1.")
    if not (largest := tracker.largest_strength) > 0:
        raise InputError("There is no path: no penalised term varies, or the response does not.")
    return largest * min_ratio ** np.linspace(0, 1, count)
