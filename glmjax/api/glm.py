"""`gj.glm`: tables or arrays in, a labelled result out, with every failure explained."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from glmjax.api import hierarchies
from glmjax.api.arguments import callers_names, family_options, float64_model, hold_table, read_rows
from glmjax.api.groups import Groups
from glmjax.catalogue import WIDEST, choose_solver
from glmjax.checks import (
    check_response,
    check_shrinkage,
    check_start,
)
from glmjax.core.family import Family
from glmjax.core.link import Link
from glmjax.core.model import Model
from glmjax.core.penalty import Penalty
from glmjax.core.status import Status
from glmjax.data import Dataset
from glmjax.data.sources import is_source
from glmjax.data.spelling import has_bar, may_smooth
from glmjax.data.survey import Survey
from glmjax.errors import ConvergenceError, FitWarning, InputError
from glmjax.estimation.estimate import Estimate, estimate
from glmjax.estimation.stream import Stream
from glmjax.estimation.totals import compile_ahead
from glmjax.fitting.fit import Route
from glmjax.inference.covariance import Covariance, check_options, covariance_of, for_fitting
from glmjax.results.diagnosis import announce, require_penalized
from glmjax.results.penalized import NoCovariance
from glmjax.results.result import Result
from glmjax.results.table import FittedTable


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
    absorb: Any = None,
    correlation: str | None = None,
    strata: Any = None,
    survey: Survey | None = None,
    time: Any = None,
    lags: int | None = None,
    reml: bool | None = None,
    quadrature: int | None = None,
    knots: Mapping[str, Any] | None = None,
    levels: Sequence[Any] | None = None,
    information: str = "expected",
    penalty: Penalty | None = None,
    bounds: Any = None,
    solver: Any = "newton",
    method: str = "ml",
    start: Any = None,
    missing: str = "drop",
    distributed: bool | None = None,
) -> Result:
    """Fit a generalized linear model, as `glm(formula, data, ...)` or as `glm(X, y, ...)`.

    Options with a value for each row take a column's name or an array.

    Args:
        formula: Such as `"y ~ x + group"`, with random effects as in `(1 + x | clinic)`, and
            smooths as in `s(age)`. Or a design matrix, which gets no intercept added.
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
            `"HAC"` gives Newey-West errors.
        cluster: A column, for CR2 errors with Satterthwaite's degrees of freedom; `"HC3"` makes
            them CR3. With `"HC0"`, `"HC1"` or a list of two columns, the sandwich is multiplied
            by G / (G - 1), with t on G - 1 df for the smaller number of clusters G.
        absorb: A column, or a list, with a fixed effect for each level; `"a:b"` crosses two. With
            `cluster`, the errors are HC1 by fixest's convention.
        correlation: For a GEE on each `cluster`: `"independence"`, `"exchangeable"`, `"ar1"` or
            `"unstructured"`.
        strata: The matched sets of a conditional logistic regression. A list is crossed.
        survey: A `Survey`, whose design then gives the weights, errors and degrees of freedom.
        time: Each row's, for a `correlation`, or for `"HAC"`, where the default is their order.
        lags: For `"HAC"`, how many periods apart rows may be correlated. The default for T
            periods is `4 (T / 100) ** (2 / 9)`, rounded down.
        reml: For a Gaussian model with random effects and the identity link. True by default;
            False gives maximum likelihood.
        quadrature: The points of adaptive quadrature over one random effect. 1 is Laplace's
            approximation, which several effects get. The default is as many as make a difference.
        knots: For the variables of smooths, by name: all the knots, or the two ends of the range.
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
    call = dict(locals())
    model = float64_model(family, link, method, formulas)
    fisher, optimizer = choose_solver(solver, method, penalty, bounds)
    check_options(cov, cluster is not None and not correlation, information, single=True)
    groups = Groups.of(model, call)
    options = {
        "weights": weights,
        "freq_weights": freq_weights,
        "trials": trials,
        "offset": offset,
        "exposure": exposure,
        "levels": levels,
        "missing": missing,
    }
    context = hierarchies.with_knots(callers_names(), knots)
    request = _Request(penalty, bounds, optimizer, start, fisher, cov)
    if distributed and not isinstance(formula, str):
        raise InputError(
            "distributed=True needs a formula and a table. For arrays, shard gj.fit's."
        )
    if isinstance(formula, str) and (
        distributed or is_source(data) or may_smooth(f"{formula} {formulas}")
    ):
        from glmjax.api import files  # which imports the readers

        distributed = jax.process_count() > 1 and (
            is_source(data) if distributed is None else distributed
        )
        reading = options | {"cluster": cluster, "further": None}
        reading |= family_options(model.family, formula, formulas, levels)
        batchable = optimizer is None and not (groups.needs_all_rows or has_bar(formula))
        data = files.open_rows(formula, data, context, reading, distributed, batchable)
        if isinstance(data, files.Reader):
            model, sample, stream = files.open_stream(model, data, distributed, cov)
            fitted = _estimate(*hierarchies.attach(model, sample, call), request, stream)
            origin = FittedTable(call=partial(glm, **call))
            if fitted.penalty:
                return _penalized(fitted, origin, cov, cluster, information)
            return _result(
                files.covariance(announce(fitted), distributed, information, cov), origin
            )
    formula, data, table = hold_table(formula, data)
    reading = {"cluster": cluster} | groups.reading(table)
    read = partial(read_rows, model, formula, data, context, options, formulas, **reading)
    plain = reml is quadrature is knots is None and not (request.shrinks or groups.dependence)
    if isinstance(formula, str) or not plain:
        fitted = _estimate(*groups.attach(*hierarchies.attach(*read(), call), table), request)
    else:
        try:  # A fit notices a value that is not finite, so clean data need no search for one.
            fitted = _estimate(*read(scan_X=False), request)
        except InputError:
            fitted = _estimate(*read(), request)
    origin = FittedTable.of(
        table, options, partial(glm, **call | {"formula": formula, "data": data})
    )
    if fitted.penalty:
        return _penalized(fitted, origin, cov, cluster, information)
    series, clusters = groups.series(announce(fitted)), fitted.data.clusters * (cov != "model")
    return _result(covariance_of(fitted, cov, clusters, information, series=series), origin)


def _result(covariance: Covariance, given: FittedTable) -> Result:
    if covariance.finding:
        warnings.warn(covariance.finding, FitWarning, stacklevel=3)
    return Result(covariance, given)


def _penalized(
    fitted: Estimate, given: FittedTable, cov: str | None, cluster: Any, information: str
) -> Result:
    if cov or cluster is not None or information != "expected":
        raise InputError(
            "This fit has no standard errors. Leave out `cov`, `cluster` and `information`."
        )
    return Result(NoCovariance(require_penalized(fitted)), given)


class _Request(NamedTuple):
    """The arguments that say how to fit."""

    penalty: Penalty | None
    bounds: Any
    optimizer: Any
    start: Any
    fisher: bool
    cov: str | None

    @property
    def shrinks(self) -> bool:
        return bool(self.penalty or self.bounds or self.optimizer)


def _estimate(
    model: Model, rows: Dataset, request: _Request, stream: Stream | None = None
) -> Estimate:
    check_response(model.family, rows)
    penalty, bounds, optimizer, start, fisher, cov = request
    if start is not None:
        given, start = check_start(start, rows.encoder.shown), np.zeros(len(rows.encoder.terms))
        start[rows.encoder.parametric] = given
    if not request.shrinks:
        if rows.encoder.formula and not model.family.parts and not model.family.joint:
            compile_ahead(model)  # its summary is likely next
        route = Route.USUAL if rows.encoder.formula else Route.OFTEN
        rows = for_fitting(model, rows, cov) if stream is None else rows
        return estimate(model, rows, stream=stream, start=start, fisher=fisher, route=route)
    shrinkage = check_shrinkage(penalty or Penalty(0), bounds, rows.encoder)._replace(
        optimizer=optimizer
    )
    fitted = estimate(model, rows, penalty=shrinkage, stream=stream, start=start, fisher=fisher)
    failed = fitted.solution.failure
    if (
        optimizer and not penalty and fitted.width <= WIDEST
    ):  # then there are errors, and a diagnosis
        exact = estimate(model, rows, start=None if failed else fitted.coef)
        if not failed or exact.status != Status.CONVERGED:
            return exact
    if optimizer and failed:
        raise ConvergenceError(
            f"The optimiser did not reach the maximum in {fitted.solution.sweeps:,} steps. Use "
            'solver="newton" or "lbfgs", or another learning rate. With more terms than the '
            "data determine, add a ridge penalty."
        )
    return fitted
