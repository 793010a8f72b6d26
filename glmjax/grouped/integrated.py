"""What a fit found of its random effects."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from glmjax.core.dependence import Linear, Need, Shared
from glmjax.data.random import MISSING, NEW, RandomRows, RandomTerm, slots_of
from glmjax.designs.dense import Dense
from glmjax.errors import InputError
from glmjax.grouped.conditioning import Conditioning
from glmjax.grouped.smoothed import Smoothing
from glmjax.grouped.spherical import Spherical
from glmjax.marginal import degrees
from glmjax.marginal.likelihood import likelihood
from glmjax.marginal.summit import Summit, border_of
from glmjax.numerics.linalg import masked_inverse
from glmjax.refusals import Refusal

_LATENT = {
    "logit": math.pi**2 / 3,
    "probit": 1.0,
    "cloglog": math.pi**2 / 6,
    "loglog": math.pi**2 / 6,
}


@dataclass(frozen=True, eq=False)
class Integrated(Shared):
    """The terms' columns stand side by side. A level's effects have the covariance `F F'`."""

    terms: Sequence[RandomTerm]
    factor: np.ndarray  # F
    modes: Sequence[np.ndarray]  # for each column, by level
    loglik: float = np.nan
    dispersion: float = 1.0
    parameters: float = 0
    restricted: bool = False
    points: int = 0  # of quadrature: 0 if the integral is exact, negative if too few
    fitted: tuple[Summit, Spherical, Sequence[RandomRows]] | None = None  # unless it was loaded
    smoothing: Smoothing | None = None

    marginal, null_deviance, clustered = True, np.nan, "HC0"

    @classmethod
    def of(
        cls,
        summit: Summit,
        design: Spherical,
        rows: Sequence[RandomRows],
        smoothing: Smoothing | None = None,
    ) -> "Integrated":
        h, factor = summit.h, summit.h.factor(summit.x)
        # A smooth's penalised columns are effects too, and cost a criterion only their variance.
        effective = (h.penalised.sum() - smoothing.lost.sum()) if smoothing else 0
        return cls(
            [own.term for own in rows],
            design.in_terms(factor) * summit.dispersion**0.5,
            design.by_term(design.effects.mixed(factor, summit.found.climb.u)),
            *(float(summit.loglik), float(summit.dispersion), len(h.noise) - effective),
            restricted=h.integrates,
            points=0 if h.linear else summit.points,
            fitted=(summit, design, rows),
            smoothing=smoothing,
        )

    @property
    def rank(self) -> float:  # type: ignore[override]
        return -float(self.smoothing.lost.sum()) if self.smoothing else 0

    @property
    def live(self) -> tuple[Summit, Spherical, Sequence[RandomRows]]:
        if self.fitted is None:
            raise InputError(
                "This needs the rows that the model was fitted to, which a saved model does not "
                "keep. Fit it again with gj.glm."
            )
        return self.fitted

    @property
    def slots(self) -> list[slice]:
        return slots_of(self.terms)

    # Rows

    @property
    def variables(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple({v: 0 for own in self.terms for v in (*own.side.variables, *own.keys)})

    def read(self, new: Any, levels: bool = True) -> Sequence[RandomRows]:
        """The terms in a table's rows, or with None in the fitted ones. Without their `levels`,
        every level is new."""
        if new is None:
            return [
                own if levels else own._replace(codes=0 * own.codes + NEW) for own in self.live[2]
            ]
        columns = [own.side.encode(new).X for own in self.terms]
        return [
            RandomRows(own, Z, own.codes(new) if levels else np.full(len(Z), NEW))
            for own, Z in zip(self.terms, columns, strict=True)
        ]

    def shift_in(self, rows: Sequence[RandomRows], effects: Sequence[np.ndarray]) -> np.ndarray:
        """A new level has no effect. The rows are on the last axis, as the effects' levels are."""
        total: Any = 0
        for own, slot in zip(rows, self.slots, strict=True):
            known = np.where(own.codes == MISSING, np.nan, own.codes >= 0)
            for column, effect in zip(own.Z.T, effects[slot], strict=True):
                total = total + column * known * effect[..., own.codes.clip(0)]
        return total

    @cached_property
    def shift(self) -> Any:  # type: ignore[override]
        return self.fitted and self.shift_in(self.read(None), self.modes)

    def shift_of(self, new: Any) -> np.ndarray:
        return self.shift_in(self.read(new), self.modes)

    def redrawn(self, rng: np.random.Generator) -> np.ndarray:
        effects = [
            self.factor[slot, slot] @ rng.standard_normal((slot.stop - slot.start, own.count))
            for own, slot in zip(self.terms, self.slots, strict=True)
        ]
        return self.shift_in(self.read(None), [column for own in effects for column in own])

    def variances(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """By term and row, of what an unknown level adds to rows with these columns."""
        pairs = zip(columns, self.slots, strict=True)
        return np.array([np.square(Z @ self.factor[slot, slot]).sum(axis=1) for Z, slot in pairs])

    @cached_property
    def sizes(self) -> np.ndarray:
        """For each term: those variances' mean in the fitted rows, and their largest."""
        variances = self.variances([own.Z for own in self.read(None)])
        return np.array([variances.mean(axis=1), variances.max(axis=1)])

    @cached_property
    def residual_variance(self) -> float:
        """Of one observation, on the scale of the predictor (Nakagawa and others, 2017)."""
        summit = self.live[0]
        model, block, terms = summit.h.model, summit.h.rows.first, summit.found.local.terms
        if (model.family.takes_trials or model.family.categorical) and model.link.name in _LATENT:
            return _LATENT[model.link.name]
        assert terms
        variance = self.dispersion * block.complete().weights.sum() / terms.curvature(0, 0).sum()
        return float(np.log1p(variance) if model.link.name == "log" else variance)

    # Uncertainty

    @cached_property
    def conditioning(self) -> Conditioning | None:
        """None for crossed effects that were loaded, whose pairs of levels a file does not keep."""
        summit, _, rows = self.live
        assert summit.found.local.terms
        return Conditioning.of(rows, summit.found.local.terms.curvature(0, 0) / self.dispersion)

    @cached_property
    def modes_sd(self) -> list[np.ndarray]:
        """With the coefficients held."""
        assert self.conditioning
        return self.conditioning.of_levels(self.factor)

    @cached_property
    def lift(self) -> list[np.ndarray]:
        """For each column, by parameter and level: how far the mode falls as that rises."""
        summit, design, _ = self.live
        lift = border_of(summit.h, summit.found.local).lift
        return design.by_term(design.effects.mixed(summit.h.factor(summit.x), lift))

    def uncertainty(self, rows: Sequence[RandomRows]) -> tuple[np.ndarray, np.ndarray]:
        """Of the known levels' effects on these rows: their `lift`, and their variance with the
        coefficients held."""
        if self.conditioning is None:
            raise InputError(
                "The error of a prediction for crossed levels needs the fitted rows, which a saved "
                'model does not keep. Fit it again, or pass random="average" or "zero".'
            )
        return self.shift_in(rows, self.lift).T, self.conditioning.of_rows(self.factor, rows)

    def spreads(self) -> np.ndarray:
        summit, (lift, variances) = self.live[0], self.uncertainty(self.read(None))
        X = summit.h.rows.first.design.columns.T
        X = np.pad(X, ((0, 0), (0, lift.shape[1] - X.shape[1])))
        return variances / self.dispersion + ((lift - 2 * X) @ summit.covariance * lift).sum(axis=1)

    @cached_property
    def units(self) -> np.ndarray | None:  # type: ignore[override]
        effects = self.fitted and self.fitted[1].effects
        return effects.groupings[-1].codes if effects and not effects.crossings else None

    @property
    def refusals(self) -> dict[Need, Refusal]:  # type: ignore[override]
        if self.smoothing:
            ratios = {Need.LIKELIHOOD: Refusal.SMOOTH_LIKELIHOOD}
            return ratios | dict.fromkeys([Need.CR2, Need.SANDWICH], Refusal.MIXED_SANDWICH)
        lacks = self.fitted and (self.units is None or self.fitted[0].h.model.family.joint)
        return dict.fromkeys([Need.CR2, *[Need.SANDWICH] * bool(lacks)], Refusal.MIXED_SANDWICH)

    @cached_property
    @np.errstate(all="ignore")
    def linear(self) -> Linear | None:  # type: ignore[override]
        """For a sandwich, which holds the variances and any theta. The design makes up for a bread
        that does not."""
        summit = self.live[0]
        h, columns = summit.h, summit.h.rows.first.design.columns
        if Need.SANDWICH in self.refusals:
            return None
        if not h.linear:
            own = (slice(len(columns)),) * 2
            held = masked_inverse(summit.found.information[own] * self.dispersion, h.free[own[0]])
            columns = masked_inverse(summit.covariance[own], h.free[own[0]]) @ held @ columns
        return Linear(
            Dense(columns.T), likelihood(h, summit.found.local).scores * self.dispersion, None
        )

    @cached_property
    def joint_covariance(self) -> np.ndarray:
        """Of the parameters and then the entries of `F`, a column after another in each term."""
        summit, design, _ = self.live
        h, units = summit.h, np.eye(len(summit.x))
        changes = [design.in_terms(h.factor(unit)) * self.dispersion**0.5 for unit in units]
        if h.model.family.estimates_dispersion:
            changes[-1] = self.factor / 2
        jacobian = np.vstack([units[: h.width], np.array([*map(self.entries, changes)]).T])
        covariance = jacobian @ summit.inverse @ jacobian.T
        covariance[: h.width, : h.width] = summit.covariance * self.dispersion
        return covariance

    def entries(self, factor: np.ndarray) -> np.ndarray:
        return np.concatenate([factor[slot, slot].T.ravel() for slot in self.slots])

    @property
    def df(self) -> float | None:  # type: ignore[override]
        return np.inf if self.points else None

    @property
    def has_own_df(self) -> bool:  # type: ignore[override]
        return not self.points

    @cached_property
    def satterthwaite(self) -> np.ndarray | None:
        return None if self.points else self.live[0].satterthwaite

    def df_of(self, gradients: np.ndarray) -> np.ndarray:
        assert self.satterthwaite is not None
        return degrees.of_each(self.satterthwaite, gradients)

    # Words

    @property
    def premises(self) -> Sequence[Any]:  # type: ignore[override]
        return sorted(self.covaried)

    @property
    def covaried(self) -> set[tuple[Any, ...]]:
        """The variances and covariances that it estimates."""
        return {
            (":".join(sorted(own.keys)), *sorted((a, b)))
            for own in self.terms
            for a in own.side.terms
            for b in own.side.terms
            if a == b or own.correlated
        }

    @property
    def title(self) -> str:  # type: ignore[override]
        how = {0: "REML" if self.restricted else "maximum likelihood", 1: "Laplace's approximation"}
        method = how.get(self.points, f"{abs(self.points)}-point quadrature")
        subject = "random effects and smooths" if self.smoothing else "random effects"
        return f"{subject} by {'REML and ' * (self.restricted and self.points == 1)}{method}"

    def notes(self) -> Sequence[str]:
        within = "Coefficients compare rows with equal random effects. For the population, use "
        return [within + "`contrast` or `slope`."] * bool(self.points)

    @property
    def boundary(self) -> str:  # type: ignore[override]
        if self.points < 0:
            return (
                f"Boundary: the effects of `{self.terms[0].name}` vary so much that "
                f"{-self.points} points of quadrature do not settle the likelihood. Do not trust "
                "the estimates' sizes. If the link has a limit, use the log or the logit link. If "
                "the response hardly varies within a group, their variance may be infinite: "
                "analyse one row for each group, or use `cluster=`."
            )
        found = "; ".join(self._singularities())
        return found and (
            f"Boundary: {found}. This is the true maximum, and the coefficients' tests hold. A "
            "simpler random term would fit as well."
        )

    def _singularities(self) -> Iterator[str]:
        for own, slot in zip(self.terms, self.slots, strict=True):
            factor = self.factor[slot, slot]
            zero = [name for name, row in zip(own.side.terms, factor, strict=True) if not row.any()]
            if zero:
                yield f"the variance of {' and '.join(zero)} by `{own.name}` is zero"
            if (rank := factor.any(axis=0).sum()) < len(factor) - len(zero):
                how = (
                    "have a correlation of exactly 1 or -1"
                    if rank == 1
                    else "depend on each other exactly"
                )
                yield f"the effects of `{own.name}` {how}"
