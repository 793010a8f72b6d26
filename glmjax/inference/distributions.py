"""The fitted distribution of a response, for draws, tail areas and limits.

In an exponential family, a row of precision `w` is distributed as the mean of `w` rows of precision
1, as the fit assumes. In any other a weight multiplies the log-likelihood, and changes no law.
"""

from collections.abc import Callable, Sequence

import jax
import numpy as np

from glmjax.core.dependence import Need
from glmjax.core.family import Outcomes
from glmjax.core.law import Law, whole
from glmjax.core.model import Model
from glmjax.core.rowwise import by_row
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference.predictors import Predictors
from glmjax.inference.rows import exact_rows, law_precisions
from glmjax.numerics.control import Array


def law(estimate: Estimate, outcomes: Outcomes, precision: Array = 1.0) -> Law:
    """Of any rows, fitted or new, at the fit's dispersion and theta."""
    if not estimate.dispersion > 0:
        raise InputError("The model fits every row exactly, so the dispersion is unknown.")
    dispersion = estimate.dispersion if estimate.family.estimates_dispersion else 1
    size = np.broadcast_to(precision / dispersion, outcomes["response"].shape[-1:])
    return estimate.fixed_model.family.law(outcomes, size)


def _outcomes(model: Model, *predictors: Array) -> Outcomes:
    eta, further = model.family.arranged(predictors)
    return model.family.at(further).outcomes(eta, model.link)


def outcomes_at(estimate: Estimate, predictors: Sequence[Array]) -> Outcomes:
    """What `law` takes, from the values of `Predictors`."""
    return by_row(_outcomes, estimate.fixed_model, *predictors)


def within_limits(estimate: Estimate, eta: np.ndarray) -> np.ndarray:
    """A normal effect can take a predictor to where its link gives no mean."""
    if not estimate.model.bounded:
        return eta
    return eta.clip(*np.sort(estimate.limits) + np.array([1e-9, -1e-9]))


def fitted_predictors(estimate: Estimate) -> list[Array]:
    """Of the rows in memory, in the finite fit."""
    return Predictors.fitted(estimate).values if estimate.family.joint else [estimate.finite_eta]


def fitted_outcomes(estimate: Estimate) -> Outcomes:
    """A stream's are gathered, so that a row's random numbers do not depend on the batches."""
    if estimate.stream is None:
        predictors = fitted_predictors(estimate)
    else:
        predictors = list(estimate.map(lambda part: np.transpose(fitted_predictors(part))).T)
    outcomes, rows = outcomes_at(estimate, predictors), estimate.vectors
    np.copyto(outcomes["response"], rows.block.y, where=exact_rows(rows))
    return outcomes


def prediction_limits(
    estimate: Estimate, outcomes: Outcomes, precision: Array, se: Array, tail: float
) -> np.ndarray:
    """The limits of a new response that leave at most `tail` on each side, of shape (2, rows).

    Where the law has a precision, it is lowered to add the fitted mean's variance, `se ** 2`, to
    the response's own. With Student's tail, that is exact for the Gaussian family.
    """
    family, lowered = estimate.family, precision
    if family.exponential:
        own = law(estimate, outcomes).moments()[1]
        lowered = precision / (1 + precision * se**2 / np.where(own > 0, own, 1))
        lowered = np.maximum(np.round(lowered), 1) if family.takes_trials else lowered
    widened = law(estimate, outcomes, lowered)
    ends = np.array([widened.quantile(tail), widened.quantile(1 - tail)])
    if family.exponential and not family.estimates_dispersion:
        ends = np.round(ends * precision) / precision
    return ends


def sampler(estimate: Estimate) -> Callable[[np.random.Generator], np.ndarray]:
    """A function that simulates one response, on the scale of `estimate.data.y`.

    A row with a frequency weight gets the mean of that many draws. An exponential family's
    coefficients depend on no more than that; a dispersion or theta would need the rows repeated.
    """
    rows = estimate.vectors
    data, weights = rows.data, rows.block.weights
    if data.freq_weights is not None and len(estimate.nuisance):
        raise InputError(
            "Theta cannot be estimated again from one draw for a row with a frequency weight. "
            "Repeat the rows, or fix theta with gj.families.negative_binomial(theta)."
        )
    if not estimate.family.exponential and (weights != 1).any():
        raise InputError('One draw cannot stand for a weighted row here. Use kind="rows".')
    if estimate.shared.marginal:
        return lambda rng: _as_recorded(
            law(estimate, _redrawn(estimate, rng), weights).draw(rng), data.trials
        )
    fitted = law(estimate, fitted_outcomes(estimate), weights)
    return lambda rng: _as_recorded(fitted.draw(rng), data.trials)


def _redrawn(estimate: Estimate, rng: np.random.Generator) -> Outcomes:
    """`fitted_outcomes`, with new random effects."""
    (eta, *further), shared = fitted_predictors(estimate), estimate.shared
    eta = eta - shared.shift + shared.redrawn(rng)
    for limit, end in zip(estimate.limits, estimate.family.means, strict=True):
        if np.isinf(end) and np.isfinite(limit) and np.ptp(np.sign(eta - limit)):
            raise InputError(
                f"A new random effect takes the {estimate.model.link.name} link past its pole, "
                "where the response has no distribution. Use the log link."
            )
    outcomes = outcomes_at(estimate, [within_limits(estimate, eta), *further])
    np.copyto(outcomes["response"], estimate.block.y, where=exact_rows(estimate))
    return outcomes


def simulate(estimate: Estimate, n: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each observation's row, and `n` draws of them all, of shape (n, observations)."""
    estimate.shared.require(Need.DRAWS)
    if not isinstance(n, int | np.integer) or n < 1:
        raise InputError(f"n is {n!r}. Give the number of simulations, 1 or more.")
    rows, at = estimate.vectors, np.arange(len(estimate.vectors.counts))
    own = fitted_outcomes(estimate), law_precisions(rows), rows.data.trials
    if rows.data.freq_weights is not None:
        at = at.repeat(whole(rows.counts, "each frequency weight").astype(int))
        own = jax.tree.map(lambda values: values[..., at], own)
    # A draw by inversion must not use the numbers that randomise its quantile residual.
    rng = np.random.default_rng(seed if estimate.family.exponential else [seed, 1])
    if estimate.shared.marginal:
        each = (
            jax.tree.map(lambda values: values[..., at], _redrawn(estimate, rng)) for _ in range(n)
        )
        draws = np.array([law(estimate, outcomes, own[1]).draw(rng) for outcomes in each])
    else:
        draws = law(estimate, *own[:2]).draw(rng, n)
    return at, _as_recorded(draws, own[2])


def _as_recorded(y: np.ndarray, trials: np.ndarray | None) -> np.ndarray:
    """Proportions as the counts of successes that they came from, if there are trials."""
    return y if trials is None else np.round(y * trials, 6)
