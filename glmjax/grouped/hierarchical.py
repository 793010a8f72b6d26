"""Random effects and smooths, as a dependence among a problem's rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from glmjax.core.block import Mark
from glmjax.core.dependence import Failed, Shared
from glmjax.core.link import UNIT
from glmjax.core.model import Model
from glmjax.core.rows import Problem, Rows, Whole
from glmjax.core.solution import Failure, Solution
from glmjax.data import Encoder
from glmjax.data.random import RandomRows
from glmjax.diagnosis.task import rebase
from glmjax.families import gaussian
from glmjax.fitting.batch import Chunk
from glmjax.grouped import flats
from glmjax.grouped.integrated import Integrated
from glmjax.grouped.pilot import pilot_of
from glmjax.grouped.smoothed import Smoothed, smoothing_of
from glmjax.grouped.spherical import Spherical
from glmjax.links import identity
from glmjax.marginal import batch, working
from glmjax.marginal.batch import Peaks
from glmjax.marginal.search import is_doubtful, search
from glmjax.marginal.start import hierarchy_of
from glmjax.marginal.summit import Summit
from glmjax.rows.runs import RUN, Runs, as_columns

_NO_SMOOTHNESS = (
    "No maximum was found. The smooths may fit every row exactly, separate the responses, or take "
    "a mean or a further parameter to its limit. Use a smaller `k`, plain terms, or another link."
)


class Penalties(NamedTuple):
    """Of a model's smooths."""

    roughness: np.ndarray  # by penalty and parameter
    integrated: np.ndarray  # the parameters that multiply a design, and not a constant
    plain: Sequence[np.ndarray | None]  # for each formula, the columns that have no penalty

    @classmethod
    def of(cls, encoder: Encoder, nuisance: int) -> "Penalties | None":
        width, blocks = len(encoder.terms), []
        for smooth in encoder.smooths:
            blocks.append(np.zeros((len(smooth.roughness), width + nuisance)))
            blocks[-1][:, smooth.columns] = smooth.roughness
        if not blocks:
            return None
        roughness, sources = np.vstack(blocks), getattr(encoder, "sources", np.arange(width))
        plain = ~np.isin(range(sources.max() + 1), sources[roughness[:, :width].any(axis=0)])
        by_formula = [at and plain[at] for at in encoder.columns]
        return cls(roughness, np.pad(sources >= 0, (0, nuisance)), by_formula)


@dataclass(frozen=True, eq=False)
class Hierarchical:
    terms: tuple[RandomRows, ...]
    restricted: bool  # whether the coefficients are integrated out too
    points: int | None  # of quadrature, or None for enough
    trials: np.ndarray | None = None
    penalties: Penalties | None = None

    def subset(self, rows: np.ndarray) -> "Hierarchical":
        trials = None if self.trials is None else self.trials[rows]
        return replace(self, terms=tuple(own.subset(rows) for own in self.terms), trials=trials)

    @cached_property
    def design(self) -> Spherical:
        return Spherical.of(self.terms)

    def _points(self, model: Model) -> int | None:
        scalar = not (model.linear or self.restricted) and len(self.design.entries) == 1
        return self.points or (None if scalar else 1)

    @property
    def batches(self) -> bool:
        """Whether it has `solve`."""
        return not (self.penalties or self.design.effects.crossings)

    def solve(self, chunk: Chunk, trials: np.ndarray | None, counts: np.ndarray | None) -> Peaks:
        """Many models on these rows, from their ordinary fits. With `Integrated`'s factors."""
        chunk = chunk._replace(block=chunk.block._replace(leverage=trials, counts=counts))
        found = batch.solve(chunk, *self.design[:2], self.restricted, self._points(chunk.model))
        factor = self.design.in_terms(found.factor) * found.dispersion[:, None, None] ** 0.5
        return found._replace(factor=factor)

    @np.errstate(all="ignore")
    def fit(self, problem: Problem, start: np.ndarray | None) -> Solution:
        pilot = pilot_of(problem, start, self.penalties.plain if self.penalties else ())
        if pilot.failure:
            return pilot
        design = self.design if self.terms else None
        held: np.ndarray = np.array(False)
        summit = self._summit(problem, pilot)
        if design and (turned := flats.turned(problem, pilot, summit)):
            pilot, held = turned
            summit = self._summit(problem, pilot)
        found = pilot._replace(params=summit.params, sweeps=summit.steps)
        if not summit.converged:
            trouble = _trouble(problem.model) if design else _NO_SMOOTHNESS
            return found._replace(failure=Failure.NO_MAXIMUM, shared=Failed(trouble))
        if pilot.touches:  # which the effects have moved the rows away from
            found = found._replace(touches=False, marks=pilot.marks.map(_off_boundary))
        shared: Shared
        if self.penalties:
            smoothing, covariance = smoothing_of(summit)
            shared = (
                Integrated.of(summit, design, self.terms, smoothing)
                if design
                else Smoothed(smoothing)
            )
        else:
            shared, covariance = Integrated.of(summit, self.design, self.terms), summit.covariance
            if self.restricted and pilot.basis:
                shared = replace(shared, loglik=float(summit.loglik) + _log_volume(pilot))
        found = found._replace(covariance=covariance, shared=shared)
        return flats.with_limits(problem, found, summit, held | summit.flat_in(covariance))

    def _summit(self, problem: Problem, pilot: Solution) -> Summit:
        family, p = problem.model.family, len(pilot.params)
        kept = np.ones(p, bool)
        if pilot.kept is not None:
            kept[: len(pilot.kept)] = pilot.kept
        design = self.design if self.terms else None
        effects, entries = design[:2] if design else (None, ())
        none = Penalties(np.zeros((0, p)), np.full(p, self.restricted), ())
        roughness, integrated, _ = self.penalties or none
        rows: Any = _conditioned(problem.rows, pilot, family.joint)
        whole = design or (isinstance(rows, Whole) and len(rows) <= RUN)
        rows = Whole(as_columns(rows.first)) if whole else Runs(rows)
        h, x = hierarchy_of(
            problem.model,
            rows,
            pilot.params,
            kept,
            effects,
            entries,
            roughness,
            integrated,
            self.trials if design else None,
        )
        if design or (whole and is_doubtful(h)):
            return Summit(*search(h, x, self._points(problem.model)))
        return Summit(*working.maximum(h, x, Model(gaussian, identity)), 1)


def _log_volume(pilot: Solution) -> float:
    """REML's likelihood depends on the columns. This takes it from the basis to the user's own."""
    assert pilot.basis
    return float(np.linalg.slogdet(pilot.basis.matrix[np.ix_(~pilot.aliased, pilot.kept)])[1])


def _trouble(model: Model) -> str:
    if model.bounded:
        safe = "logit" if model.family.means == UNIT else "log"
        return (
            f"No maximum was found. A normal effect can take any value, and the {model.link.name} "
            f"link then gives some rows no mean. Use the {safe} link."
        )
    return (
        "No maximum was found. The data may not tell the variances apart, as when a grouping is "
        "also a fixed term, or the response may never vary within a group. Use simpler terms."
    )


def _off_boundary(marks: np.ndarray) -> np.ndarray:
    return marks * (marks != Mark.ON_BOUNDARY)


def _conditioned(rows: Rows, pilot: Solution, joint: bool) -> Rows:
    """On the pilot's basis, without the rows that it fits perfectly."""
    if pilot.basis is None:
        return rows
    if pilot.separates and not joint:
        rows = _marked(rows, pilot.marks)
        rows = rows.map(lambda b: b.complete().without(b.marks == Mark.SEPARATED, Mark.SEPARATED))
    return rows.map(lambda block: rebase(block, pilot.bases or [pilot.basis]))


def _marked(rows: Any, marks: Any) -> Rows:
    """`marks` were made from the same source."""
    if isinstance(rows, Whole):
        return rows.map(lambda block: block._replace(marks=marks.first))
    return replace(
        rows,
        first=rows.first._replace(marks=marks.first),
        of_batch=lambda batch: rows.of_batch(batch)._replace(marks=marks.of_batch(batch)),
    )
