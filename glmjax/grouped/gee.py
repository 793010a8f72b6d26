"""Generalized estimating equations: a marginal model, weighted by a working correlation.

They have no objective. From the fit to independent rows, the correlation and a scoring step
alternate to a fixed point.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from glmjax.core.block import Block
from glmjax.core.dependence import Failed, Linear, Need, Shared
from glmjax.core.model import Model
from glmjax.core.rows import Problem
from glmjax.core.rowwise import by_row
from glmjax.core.solution import Failure, Solution
from glmjax.core.solver import Step, newton
from glmjax.core.sweep import Sums
from glmjax.designs.dense import Dense
from glmjax.fitting.fit import fit
from glmjax.grouped.correlations import BY_NAME, Impossible, Working
from glmjax.numerics.calculus import slope
from glmjax.numerics.control import Array
from glmjax.refusals import Refusal

_ROUNDS = 500
_SETTLED = 1e-8  # a step, in standard errors
_SIMPLER = 'Use a simpler `correlation`: with "independence" the errors are still valid.'


class Correlated(NamedTuple):
    kind: str
    clusters: np.ndarray
    time: Any
    precisions: np.ndarray  # of the rows. What else their weights hold counts their cluster again.

    def subset(self, rows: np.ndarray) -> "Correlated":
        clusters = np.unique(self.clusters[rows], return_inverse=True)[1]
        time = self.time if self.time is None else self.time[rows]
        return Correlated(self.kind, clusters, time, self.precisions[rows])

    def fit(self, problem: Problem, start: np.ndarray | None) -> Solution:
        first, block = fit(problem, start), problem.rows.first.complete()
        if first.failure:
            return first
        if first.basis is not None and (first.touches or first.diverging.any()):
            return _failed(first, _NO_INTERIOR)
        p, design = block.design.width, block.design
        design = design if first.basis is None else design.rebased(first.basis)
        equations = _Equations(
            problem.model.replace(family=problem.model.family.fixed(first.params[p:])),
            block._replace(design=Dense(np.asfortranarray(design.take(slice(None))))),
            self.precisions,
            block.weights / self.precisions,
            np.ones(p, bool) if first.kept is None else first.kept,
            BY_NAME[self.kind](self.clusters, self.time),
        )
        try:
            at, rounds = equations.solve(first.params[:p])
        except Impossible as error:
            return _failed(
                first, f"The estimate of the {self.kind} correlation is {error}. {_SIMPLER}"
            )
        if at is None:
            return _failed(first, f"The estimating equations have not settled. {_SIMPLER}")

        Z, residuals, covariance = (
            Dense(at.whitened[:-1].T),
            at.whitened[-1],
            first.covariance.copy(),
        )
        covariance[:p, :p] = at.step.covariance
        influence = Z.sum_by(residuals, self.clusters) @ at.step.covariance
        independent = equations.block.design.gram(at.weights)
        trace = float(np.sum(influence @ independent * influence))
        shared = Correlation(
            self.kind, equations.working.shown(at.correlation), trace, at.dispersion
        )
        shared.units, shared.linear = self.clusters, Linear(Z, residuals, at.variances)
        shared.premises = self.kind, self.clusters
        return first._replace(
            params=np.r_[at.params, first.params[p:]],
            covariance=covariance,
            sweeps=first.sweeps + rounds,
            shared=shared,
        )


class _Point(NamedTuple):
    params: np.ndarray
    weights: np.ndarray
    variances: np.ndarray
    dispersion: float
    correlation: Any
    whitened: np.ndarray  # the columns, and then the residuals
    step: Step


class _Equations(NamedTuple):
    model: Model
    block: Block
    precisions: np.ndarray
    counts: np.ndarray
    kept: np.ndarray
    working: Working

    def at(self, params: np.ndarray) -> _Point | None:
        """None if a mean is out of range."""
        counts, eta = self.counts, self.block.predictor(params)
        residuals, weights, variances = by_row(_pearson, self.model, eta, self.block.y)
        if not np.isfinite(residuals).all():
            return None
        residuals, weights = residuals * np.sqrt(self.precisions), weights * self.precisions
        dispersion = counts @ residuals**2 / counts.sum()
        if not dispersion:
            raise Impossible("undefined, since the model fits every row exactly")
        correlation = self.working.estimate(residuals / np.sqrt(dispersion), counts)
        both = np.vstack([self.block.design.X.T * np.sqrt(weights), residuals])
        whitened = self.working.whiten(both, correlation)
        sums = whitened * counts @ whitened.T
        step = newton(Sums(None, sums[-1, :-1], sums[:-1, :-1], None), self.kept)
        variances = variances / self.precisions
        return _Point(params, weights, variances, dispersion, correlation, whitened, step)

    def solve(self, start: np.ndarray) -> tuple[_Point | None, int]:
        """Steps are shortened once they leave the range, or swing back and forth."""
        point, length = self.at(start), 1.0
        for count in range(_ROUNDS):
            if point is None or not point.step.promise > _SETTLED**2 * point.dispersion:
                return (point if point and point.step.promise >= 0 else None), count
            new = self.at(point.params + length * point.step.step)
            scores = new and new.whitened[:-1] @ (new.whitened[-1] * self.counts)
            if new is None or not point.step.step @ scores > -0.6 * point.step.promise:
                length /= 2
            else:
                point, length = new, min(1.2 * length, 1)
        return None, _ROUNDS


def _pearson(model: Model, eta: Array, y: Array) -> tuple[Array, Array, Array]:
    """Each row's residual, signed as its score is, its expected weight and its variance."""
    _, score, weight = model.terms(eta, y, True)
    residual = jnp.where(weight > 0, score / jnp.sqrt(weight), jnp.where(score == 0, 0, jnp.nan))
    residual = jnp.where(model.feasible(eta), residual, jnp.nan)
    return residual, weight, slope(model.link.inverse, eta) ** 2 / weight


_NO_INTERIOR = (
    "Fitted as if independent, the rows are separated or a mean lies on its limit, so some have no "
    "residual to correlate. Leave out `correlation` to see which, and merge or drop those terms."
)


def _failed(first: Solution, trouble: str) -> Solution:
    return first._replace(failure=Failure.NO_MAXIMUM, shared=Failed(trouble))


@dataclass(eq=False)
class Correlation(Shared):
    kind: str
    estimate: Any  # a number, or a table by time
    trace: float  # of the sandwich, times the information of independent rows
    dispersion: float

    title, loglik = "estimating equations", np.nan
    refusals = {  # noqa: RUF012
        Need.LIKELIHOOD: Refusal.GEE_LIKELIHOOD,
        Need.DRAWS: Refusal.GEE_DRAWS,
        Need.LEVERAGE: Refusal.GEE_LEVERAGE,
    }

    def statistics(self, deviance: float) -> dict[str, float]:
        return {"dispersion": self.dispersion, "QIC": deviance + 2 * self.trace}

    def notes(self) -> Sequence[str]:
        value = {"independence": "", "unstructured": "; see `fit.correlation`"}.get(self.kind)
        if value is None:
            value = f", {self.estimate:.3g}" + " at one unit of time" * (self.kind == "ar1")
        return [f"Working correlation: {self.kind}{value}. Estimates are population averages."]
