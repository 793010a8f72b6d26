"""`gj.compare`: a test of two nested models, or a table of any number."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from glmjax.errors import InputError
from glmjax.inference import comparison
from glmjax.inference.components import unrestricted
from glmjax.inference.significance import procedure
from glmjax.refusals import Refusal
from glmjax.results.base import Base
from glmjax.results.verdict import Verdict


def compare(small: Any, large: Any = None, *more: Any, test: str | None = None) -> Any:
    """Test a model against a larger one that contains it, or tabulate any number of models.

    All must be fitted to the same rows. `test` is as in `anova`, and takes the dispersion and the
    standard errors of the larger fit.

    Two fits give a `Verdict`. More, or a list, or a dict by name, give a DataFrame of `parameters`,
    `loglik`, `aic`, `delta_aic`, Akaike's `weight` and `bic`. Where a model contains the one before
    it, `df`, `statistic` and `p_value` test the two.

    >>> import glmjax as gj
    >>> cohort = {"smoker": [0, 1], "cases": [7, 12], "people": [750, 250]}
    >>> fits = [gj.glm(f"cases ~ {x}", cohort, "binomial", trials="people") for x in (1, "smoker")]
    >>> compare(*fits)
    Likelihood-ratio test: 12.58 on 1 df, p < 0.001
    >>> compare(fits)["delta_aic"].round(2).tolist()
    [10.58, 0.0]
    """
    given = [small, *([] if large is None else [large]), *more]
    if len(given) > 1 and isinstance(given[-1], str | None):
        test = given.pop() or test
    fits = by_name(given[0] if len(given) == 1 else given, Base)
    if len(given) == 2:
        return _test(small, large, test)
    if len(fits) < 2:
        raise InputError("`compare` takes two or more results of `gj.glm`, the smaller first.")
    return _tabulate(fits, test)


def by_name(fits: Any, kinds: Any) -> dict[str, Any]:
    """One fit, a sequence of them or a mapping, as a dict. Those without names get numbers."""
    if not isinstance(fits, Mapping):
        fits = fits if isinstance(fits, Sequence) else [fits]
        fits = {f"Model {k + 1}": fit for k, fit in enumerate(fits)}
    if not fits:
        raise InputError("There are no fits. Give at least one result of `gj.glm`.")
    for fit in fits.values():
        if not isinstance(fit, kinds):
            raise InputError(
                f"Give results of `gj.glm`, or a list or a dict of them, not {type(fit).__name__}."
            )
    return {str(name): fit for name, fit in fits.items()}


def _test(small: Base, large: Base, test: str | None) -> Verdict:
    if small._estimate.penalty or large._estimate.penalty:
        raise Refusal.PENALIZED_ERRORS.error()
    if small._covariance.robust and not large._covariance.robust:
        raise InputError(
            "Only the smaller fit has robust errors, and a test uses the larger's. Give the "
            "larger the same ones with `with_cov`."
        )
    if large._estimate.shared.marginal and not large._covariance.robust:
        test = test or (None if comparison.alike(small._estimate, large._estimate) else "lr")
    chosen = procedure(large._covariance, test)
    return Verdict(chosen.name, *comparison.compare(small._estimate, chosen))


def _tabulate(fits: Mapping[str, Base], test: str | None) -> pd.DataFrame:
    tests = np.full((len(fits), 3), np.nan)
    for row, ((before, small), (after, large)) in zip(
        tests[1:], pairwise(fits.items()), strict=True
    ):
        try:
            comparison.require_comparable(small._estimate, large._estimate)
        except InputError as error:
            raise InputError(f"{before} and {after} cannot be compared. {error}") from None
        if not (small._estimate.penalty or large._estimate.penalty):
            with suppress(comparison.NotNested):
                verdict = _test(small, large, test)
                row[:] = verdict.df, verdict.statistic, verdict.p_value
    parameters, loglik, aic, bic = np.transpose([_criteria(fit) for fit in fits.values()])
    delta = aic - np.fmin.reduce(aic)
    odds = np.exp(-delta / 2)
    table = {"parameters": parameters, "loglik": loglik, "aic": aic, "delta_aic": delta}
    table |= {"weight": odds / (np.nansum(odds) or 1), "bic": bic}
    table |= dict(zip(("df", "statistic", "p_value"), tests.T, strict=True))
    return pd.DataFrame(table, pd.Index(fits, name="model"))


def _criteria(fit: Base) -> list[float]:
    """A likelihood with sampling weights grows with them, and compares nothing. REML's depends on
    the coefficients' columns, so the fit by maximum likelihood stands in."""
    numbers = [np.nan] * 3 if fit._estimate.census.sampled else [fit.loglik, fit.aic, fit.bic]
    shift = (
        2 * (unrestricted(fit._estimate).loglik - fit.loglik)
        if fit._estimate.shared.marginal
        else 0
    )
    return [fit._n_parameters, *(np.add(numbers, [shift / 2, -shift, -shift]))]
