"""Conditional logistic regression: the likelihood of each matched set, given its number of cases.

That removes the sets' own effects. The rank and any separation are those of the model that has
them, so the diagnosis is that of absorbed effects.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from glmjax.core import solver
from glmjax.core.block import Block
from glmjax.core.dependence import Linear, Need, Shared
from glmjax.core.model import Model
from glmjax.core.rows import Problem
from glmjax.core.solution import Solution
from glmjax.core.solver import EXACTING, PATIENT_SWEEPS, QUICK_SWEEPS, Settings, State
from glmjax.core.sweep import Sums, Trial
from glmjax.designs.dense import Dense
from glmjax.grouped import recession
from glmjax.grouped.absorbed import Absorbed
from glmjax.grouped.panel import frame
from glmjax.grouped.subsets import Sets
from glmjax.numerics.linalg import masked_inverse
from glmjax.refusals import Refusal


class Matched(NamedTuple):
    sets: Absorbed
    copies: np.ndarray  # people in each row. What else its weight holds is its whole set's weight.

    def subset(self, rows: np.ndarray) -> "Matched":
        return Matched(self.sets.subset(rows), self.copies[rows])

    def fit(self, problem: Problem, start: np.ndarray | None) -> Solution:
        model, block, factors = problem.model, problem.rows.first.complete(), self.sets.factors
        X, signs = np.asarray(block.design.X), recession.outward(model, block.y)
        used = recession.unvarying(factors, signs, block.weights > 0)[0]
        within, span = frame(X, factors, used, np.ones(X.shape[1], bool))
        none, zero = np.zeros(X.shape[1], bool), np.zeros(X.shape[1])
        facts = span.basis, span.kept, ~span.kept, none, zero, span.null, zero
        found, block = Solution(zero, None, 0, 0, *facts), block._replace(design=within.columns)

        likelihood = _Likelihood(self, model, block, used, found)
        state = likelihood.climb(zero, found.kept, QUICK_SWEEPS if model.method == "ml" else 1000)
        null = likelihood.first
        if not state.converged and model.method == "ml":
            if (found := self.sets.fit(problem, None)).failure:
                return found
            if found.basis is None:
                found = Solution(zero, None, 0, 0, *facts, marks=found.marks)
            found = found._replace(faces=found.faces if found.faces is None else found.faces[:0])
            likelihood = _Likelihood(self, model, block, used & ~found.separated, found)
            state = likelihood.climb(zero, found.kept, PATIENT_SWEEPS)

        sums, scores, _ = likelihood.last
        codes = factors.codes[0]
        shared = Conditioned(len(np.unique(codes[used])), sums.objective, -2 * null, likelihood)
        scores = np.bincount(likelihood.rows, scores, len(codes))
        shared.units, shared.linear = codes, Linear(Dense(likelihood.columns.T), scores, None)
        shared.premises, ended = ("sets", codes), Solution.of(state)
        return found._replace(
            params=state.params,
            covariance=masked_inverse(sums.information, found.kept),
            sweeps=ended.sweeps,
            failure=ended.failure,
            shared=shared,
        )


class _Likelihood:
    """On a solution's basis, with a row for each person."""

    first: Any = None  # the log-likelihood at which it was first evaluated
    last: Any = None  # the latest evaluation, from which a converged solver barely moves

    def __init__(
        self, matched: Matched, model: Model, block: Block, used: np.ndarray, found: Solution
    ) -> None:
        assert found.basis
        self.model, self.kept = model, found.kept
        self.columns = (found.basis.matrix * found.kept).T @ block.design
        copies = matched.copies * used
        rows = self.rows = np.repeat(np.arange(len(used)), copies)
        places = np.arange(len(rows)) - (np.cumsum(copies) - copies)[rows]
        self.codes = matched.sets.factors.codes[0][rows]
        self.sets = Sets(self.codes, 1.0 * (places < np.round(block.y * copies)[rows]))
        self.Z, self.offset = self.columns[:, rows], block.offset[rows]
        self.weights = (block.weights / matched.copies)[rows]
        self.shares = self.weights / np.bincount(self.codes)[self.codes]

    def evaluate(self, params: np.ndarray) -> tuple[Sums, np.ndarray, np.ndarray]:
        """Without a penalty. Also each person's score, and their part of the information."""
        loglik, scores, changes = self.sets.derivatives(params @ self.Z + self.offset, self.Z)
        scores, bends = scores * self.weights, -changes * self.weights
        information = bends @ self.Z.T
        objective, information = self.shares @ loglik[self.codes], (information + information.T) / 2
        self.first = objective if self.first is None else self.first
        self.last = Sums(objective, self.Z @ scores, information, None), scores, bends
        return self.last

    def sweep(self, trial: Trial) -> Sums:
        """With Firth's penalty, which is half the information's log-determinant."""
        (objective, score, information, _), _, bends = self.evaluate(trial.params)
        if self.model.method == "ml" or not self.kept.any():
            return Sums(objective, score, information, None)
        if not np.isfinite(covariance := masked_inverse(information, self.kept)).all():
            return Sums(np.float64(np.nan), score, information, None)
        root = np.linalg.cholesky(covariance[np.ix_(self.kept, self.kept)])
        lines, eta = root.T @ self.Z[self.kept], trial.params @ self.Z + self.offset
        pulls = -self.sets.derivatives(eta, lines, 2).changes.sum(axis=0) * self.weights / 2
        # A set's penalty curves about as much as its likelihood, times its leverage.
        leverages = np.bincount(self.codes, np.einsum("jn,jn->n", covariance @ bends, self.Z))
        stiffer = bends * (1 + leverages[self.codes] / self.weights) @ self.Z.T
        objective -= np.log(root.diagonal()).sum()
        return Sums(objective, score + self.Z @ pulls, (stiffer + stiffer.T) / 2, None)

    def climb(self, start: np.ndarray, free: np.ndarray, sweeps: int) -> State:
        reach = abs(self.Z).max(axis=1, initial=0)
        settings = Settings(free, reach, quick=False, max_sweeps=sweeps, laxity=EXACTING)
        return solver.maximize(self.model, self.sweep, start, settings)


@dataclass(eq=False)
class Conditioned(Shared):
    sets: int
    loglik: float
    null_deviance: float
    likelihood: Any = field(default=None, repr=False)

    title, clustered = "conditional on matched sets", "HC0"
    effects_name = "the sets' own effects"
    refusals = {  # noqa: RUF012
        Need.MEANS: Refusal.CONDITIONAL_RISK,
        Need.DRAWS: Refusal.CONDITIONAL_RISK,
        Need.LEVERAGE: Refusal.CONDITIONAL_RISK,
        Need.CR2: Refusal.CONDITIONAL_CR2,
    }

    def __post_init__(self) -> None:
        self.deviance = -2 * self.loglik

    def pulls(self, slopes: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """In one constant, which stands for the sets' effects."""
        return np.bincount(groups, slopes)[:, None]

    def leaves_open(self, pulls: np.ndarray) -> np.ndarray:
        return abs(pulls[:, 0]) > 1e-9

    def held(self, start: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, float]:
        state = self.likelihood.climb(start, free, 1000)
        return state.params, -2 * state.objective if state.converged else np.nan

    def notes(self) -> Sequence[str]:
        return [f"Odds are compared within the {self.sets:,} sets that have a case and a control."]
