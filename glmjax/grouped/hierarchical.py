"""Random effects and smooths, as a dependence among a problem's rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glmjax.core.basis import Basis
from glmjax.core.block import Block, Mark
from glmjax.core.dependence import Failed
from glmjax.core.model import Model
from glmjax.core.rows import Problem, Whole
from glmjax.core.solution import Failure, Solution
from glmjax.data.random import RandomRows
from glmjax.designs.traced import Columns
from glmjax.diagnosis.task import rebase
from glmjax.fitting.batch import Chunk
from glmjax.fitting.fit import fit
from glmjax.grouped.integrated import Integrated
from glmjax.grouped.spherical import Spherical
from glmjax.marginal import batch
from glmjax.marginal.batch import Peaks
from glmjax.marginal.search import search
from glmjax.marginal.start import hierarchy_of
from glmjax.marginal.summit import Summit
from glmjax.numerics.linalg import masked_inverse


@dataclass(frozen=True, eq=False)
class Hierarchical:
    terms: tuple[RandomRows, ...]
    restricted: bool  # whether the coefficients are integrated out too
    points: int | None  # of quadrature, or None for enough
    trials: np.ndarray | None = None

    def subset(self, rows: np.ndarray) -> "Hierarchical":
        trials = None if self.trials is None else self.trials[rows]
        return replace(self, terms=tuple(own.subset(rows) for own in self.terms), trials=trials)

    @cached_property
    def design(self) -> Spherical:
        return Spherical.of(self.terms)

    def _points(self, model: Model) -> int | None:
        scalar = len(self.design.entries) == 1 and not (model.linear or self.restricted)
        return self.points or (None if scalar else 1)

    @property
    def batches(self) -> bool:
        """Whether it has `solve`."""
        return bool(self.terms) and not self.design.effects.crossings

    def solve(self, chunk: Chunk, trials: np.ndarray | None, counts: np.ndarray | None) -> Peaks:
        """Many models on these rows, from their ordinary fits. With `Integrated`'s factors."""
        chunk = chunk._replace(block=chunk.block._replace(leverage=trials, counts=counts))
        found = batch.solve(chunk, *self.design[:2], self.restricted, self._points(chunk.model))
        factor = self.design.in_terms(found.factor) * found.dispersion[:, None, None] ** 0.5
        return found._replace(factor=factor)

    @np.errstate(all="ignore")
    def fit(self, problem: Problem, start: np.ndarray | None) -> Solution:
        """What is aliased or separated without the effects is so with them, so the ordinary fit
        makes the diagnosis, as well as the start."""
        pilot = fit(problem, start)
        if pilot.failure:
            return pilot
        family, p = problem.model.family, len(pilot.params)
        kept = np.ones(p, bool)
        if pilot.kept is not None:
            kept[: len(pilot.kept)] = pilot.kept
        design = self.design
        rows = Whole(_as_columns(_conditioned(problem.rows.first, pilot, family.joint)))
        integrated = np.full(p, self.restricted)
        h, x = hierarchy_of(
            problem.model,
            rows,
            pilot.params,
            kept,
            *design[:2],
            np.zeros((0, p)),
            integrated,
            self.trials,
        )
        summit = Summit(*search(h, x, self._points(problem.model)))
        found = pilot._replace(params=summit.params, sweeps=summit.steps)
        if not summit.converged:
            return found._replace(
                failure=Failure.NO_MAXIMUM, shared=Failed(_trouble(problem.model))
            )
        if pilot.touches:  # which the effects have moved the rows away from
            found = found._replace(touches=False, marks=pilot.marks.map(_off_boundary))
        shared = Integrated.of(summit, design, self.terms)
        return _with_limits(found._replace(covariance=summit.covariance, shared=shared), summit)


def _trouble(model: Model) -> str:
    if model.bounded:
        return (
            f"No maximum was found. A normal effect can take any value, and the {model.link.name} "
            "link then gives some rows no mean. Use the log or the logit link."
        )
    return (
        "No maximum was found. The data may not tell the variances apart, or the groups' effects "
        "may fit every row exactly. Use simpler random terms."
    )


def _off_boundary(marks: np.ndarray) -> np.ndarray:
    return marks * (marks != Mark.ON_BOUNDARY)


def _with_limits(found: Solution, summit: Summit) -> Solution:
    """The effects may explain all of the excess zeros or of the overdispersion. The likelihood is
    then flat in a further predictor, whose coefficients are on their way to infinity."""
    h, params, p = summit.h, found.params, len(found.params)
    if not (flat := summit.flat).any():
        return found
    if found.basis is None:
        none, zero = np.zeros(p, bool), np.zeros(p)
        found = found._replace(basis=Basis.of(np.eye(p)), kept=~none, aliased=none, diverging=none)
        found = found._replace(signs=zero, null=np.diag(zero), direction=zero)
    assert found.basis
    away = found.basis.matrix * (params * flat)
    lost = (abs(away) * h.reach[:, None] > 1e-6).any(axis=1)
    return found._replace(
        covariance=masked_inverse(
            summit.found.information, h.free & ~np.pad(flat, (0, len(h.free) - p))
        )[:p, :p],
        kept=found.kept & ~flat,
        diverging=found.diverging | lost,
        signs=np.where(lost & ~found.diverging, np.sign(away.sum(axis=1)), found.signs),
        null=np.where(flat, found.basis.matrix, found.null),
        direction=found.direction + away.sum(axis=1),
    )


def _conditioned(block: Block, pilot: Solution, joint: bool) -> Block:
    """On the pilot's basis, without the rows that it fits perfectly."""
    if pilot.basis is None:
        return block
    block = rebase(block, pilot.bases or [pilot.basis])
    if joint or not pilot.separates:
        return block
    return block._replace(weights=np.where(pilot.separated, 0, block.complete().weights))


def _as_columns(block: Block) -> Block:
    columns = (
        own and Columns(np.ascontiguousarray(own.take(slice(None)).T)) for own in block.designs
    )
    return block.with_designs(columns)
