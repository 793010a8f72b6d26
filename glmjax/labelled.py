"""`gj.glm`: tables or arrays in, a labelled result out, with every failure explained."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax

from glmjax.arguments import callers_names, float64_model, hold_table, read_rows
from glmjax.catalogue import WIDEST, choose_solver
from glmjax.checks import (
    check_bounds,
    check_penalty,
    check_response,
    check_start,
    require_one_predictor,
)
from glmjax.core.family import Family
from glmjax.core.link import Link
from glmjax.core.model import Model
from glmjax.core.penalty import Penalty
from glmjax.core.status import Status
from glmjax.core.sweep import complete
from glmjax.data import Dataset
from glmjax.data.sources import is_source
from glmjax.errors import ConvergenceError, FitWarning, InputError
from glmjax.host.estimate import Estimate, estimate, pose, secure
from glmjax.host.penalized import PenalizedEstimate, solve_by_descent, solve_penalized
from glmjax.host.totals import compile_ahead
from glmjax.inference.covariance import Covariance, check_options, covariance_of, for_fitting
from glmjax.results.diagnosis import announce, require_penalized
from glmjax.results.given import Given
from glmjax.results.joint import result_of
from glmjax.results.penalized import PenalizedResult
from glmjax.results.result import Result


def glm(
    formula: Any,
    data: Any,
    family: str | Family = "gaussian",
    link: str | Link | None = None,
    *,
    formulas: Mapping[str, str] | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    trials: Any = None,
    offset: Any = None,
    exposure: Any = None,
    cov: str | None = None,
    cluster: Any = None,
    levels: Sequence[Any] | None = None,
    information: str = "expected",
    penalty: Penalty | None = None,
    bounds: Any = None,
    solver: Any = "newton",
    method: str = "ml",
    start: Any = None,
    missing: str = "drop",
    distributed: bool | None = None,
) -> Any:
    """Fit a generalized linear model, as `glm(formula, data, ...)` or as `glm(X, y, ...)`.

    Options with a value for each row take a column's name or an array.

    Args:
        formula: Such as `"y ~ x + group"`. Or a design matrix, which gets no intercept added.
        data: A pandas, polars or Arrow table, or a dict of columns. Or, for rows that need not
            fit in memory, Parquet paths, a pyarrow dataset or a polars LazyFrame. With a matrix,
            the response.
        family: A name or a `Family`.
        link: A name, a `Link`, or `None` for the family's default.
        formulas: For a family's further parameters, such as `{"zero": "~ age"}`. One that has no
            formula is constant.
        weights: Precisions, as in R.
        freq_weights: Each row stands for this many rows, in every result.
        trials: The response counts successes out of these.
        offset: Added to the linear predictor.
        exposure: Its logarithm is added to the linear predictor.
        cov: `"model"`, or `"HC0"` to `"HC3"` for robust standard errors. The default is the
            model's, but HC0 for a 0/1 response with fractional weights or with a count family.
        cluster: A column, for CR2 errors with Satterthwaite's degrees of freedom; `"HC3"` makes
            them CR3. With `"HC0"`, `"HC1"` or a list of two columns, the sandwich is multiplied
            by G / (G - 1), with t on G - 1 df for the smaller number of clusters G.
        levels: The order of a response's labels: the success last, or the baseline or lowest first.
        information: `"expected"` (as in R), `"observed"`, or `"joint"`, which also allows for
            theta having been estimated.
        penalty: A `Penalty`. Its `factor` and `matrix` may be dicts by term. A penalised or
            bounded fit predicts, and has no standard errors.
        bounds: `(lower, upper)` for every term but the intercept, or a dict of such pairs by term.
        solver: `"newton"`, `"fisher"`, `"lbfgs"` or an optax optimiser.
        method: `"ml"`, `"firth"` (mean bias reduction) or `"jeffreys"`.
        start: Coefficients to try first. None are needed.
        missing: `"drop"` or `"raise"`.
        distributed: Whether the processes of `jax.distributed` share one fit, each with its own
            rows. By default they do for files and queries, and not for tables in memory.

    Raises:
        InputError: The input cannot be used.
        ConvergenceError: No maximum was found.

    >>> cohort = {"smoker": [0, 1], "cases": [7, 12], "people": [750, 250]}
    >>> fit = glm("cases ~ smoker", cohort, "binomial", "log", trials="people")
    >>> ratio = fit.tidy(exponentiate=True)[["estimate", "lower", "upper"]].loc["smoker"]
    >>> ratio.round(2).tolist()
    [5.14, 2.05, 12.92]
    """
    model = float64_model(family, link, method, formulas)
    fisher, optimizer = choose_solver(solver, method, penalty, bounds)
    check_options(cov, cluster is not None, information)
    options = {
        "weights": weights,
        "freq_weights": freq_weights,
        "trials": trials,
        "offset": offset,
        "exposure": exposure,
        "levels": levels,
        "missing": missing,
    }
    context, plain = callers_names(), not (penalty or bounds or optimizer)
    if not plain or fisher or distributed:
        require_one_predictor(model.family, "A penalty, bounds, another solver or `distributed`")
    if distributed and not isinstance(formula, str):
        raise InputError(
            "distributed=True needs a formula and a table. For arrays, shard gj.fit's."
        )
    if isinstance(formula, str) and (distributed or is_source(data)):
        from glmjax import large  # which imports the readers

        distributed = jax.process_count() > 1 and distributed is not False
        batchable = plain and start is None and method == "ml" and not model.family.joint
        data = large.open_rows(
            formula, data, context, options | {"cluster": cluster}, distributed, batchable
        )
        if isinstance(data, large.Reader):
            return _result(large.fit_batches(model, data, distributed, information, cov), Given())

    formula, data, table = hold_table(formula, data)
    read = partial(
        read_rows, model, formula, data, context, options, formulas, cluster=cluster, compact=True
    )
    if not plain:
        fitted = _estimate_penalized(*read(), penalty, bounds, optimizer, start)
        if isinstance(fitted, PenalizedEstimate):
            if cov or cluster is not None or information != "expected":
                raise InputError(
                    "This fit has no standard errors. Leave out `cov`, `cluster` and `information`."
                )
            return PenalizedResult.of(fitted)
    elif isinstance(formula, str):
        fitted = _estimate(*read(), fisher, start, cov)
    else:
        try:  # A fit notices a value that is not finite, so clean data need no search for one.
            fitted = _estimate(*read(scan_X=False), fisher, start, cov)
        except InputError:
            fitted = _estimate(*read(), fisher, start, cov)
    covariance = covariance_of(announce(fitted), cov, fitted.data.clusters, information)
    return _result(covariance, Given.of(table, options))


def _result(covariance: Covariance, given: Given) -> Result:
    if covariance.finding:
        warnings.warn(covariance.finding, FitWarning, stacklevel=3)
    return result_of(covariance, given)


def _estimate(model: Model, rows: Dataset, fisher: bool, start: Any, cov: str | None) -> Estimate:
    check_response(model.family, rows)
    rows = for_fitting(model, rows, cov)
    start = start if start is None else check_start(start, rows.encoder.terms)
    if not rows.encoder.formula:
        return estimate(model, rows, fisher, start, route="program")
    if not (model.family.n_extra or model.family.joint):  # its summary is likely next
        compile_ahead(model)
    return estimate(model, rows, fisher, start)


def _estimate_penalized(
    model: Model, rows: Dataset, penalty: Penalty | None, bounds: Any, optimizer: Any, start: Any
) -> Estimate:
    check_response(model.family, rows)
    prices = check_penalty(penalty or Penalty(0), rows.encoder)
    limits = check_bounds(bounds, rows.encoder)
    problem = complete(pose(model, rows))
    if optimizer is None:
        solution = solve_penalized(problem, prices, limits)
    else:
        start = start if start is None else check_start(start, rows.encoder.terms)
        solution = solve_by_descent(problem, prices, limits, optimizer, start)
        if not penalty and problem.design.width <= WIDEST:  # then there are errors, and a diagnosis
            fitted = estimate(
                model,
                rows,
                start=None if solution.failure else solution.params[: problem.design.width],
            )
            if not solution.failure or fitted.status != Status.CONVERGED:
                return fitted
        if solution.failure:
            raise ConvergenceError(
                f"The optimiser did not reach the maximum in {solution.sweeps:,} steps. Use "
                'solver="newton" or "lbfgs", or another learning rate. With more terms than the '
                "data determine, add a ridge penalty."
            )
    return require_penalized(
        secure(rows, lambda rows: PenalizedEstimate(model, rows, solution, prices, limits))
    )
