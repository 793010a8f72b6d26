"""What a fit found of its smooths (Wood, Pya and Säfken, 2016)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glmjax.core.block import Block
from glmjax.core.dependence import Need, Shared
from glmjax.core.rowwise import by_row, working_terms
from glmjax.marginal.rows import columns_of, gram
from glmjax.marginal.summit import Summit
from glmjax.numerics.linalg import masked_inverse
from glmjax.numerics.threads import one_blas_thread
from glmjax.refusals import Refusal

_VAGUE = 0.1  # the precision of a prior for each penalty's logarithm, as in mgcv


class Smoothing(NamedTuple):
    """The matrices are on the solution's basis, which leaves the penalised columns as they are."""

    information: np.ndarray  # of the rows alone, with any random effects integrated out
    shrinkage: np.ndarray  # what the penalties take from an unpenalised fit: `V S`
    spreads: np.ndarray  # for each penalty
    choice: float  # the degrees of freedom that choosing those has cost

    @property
    def lost(self) -> np.ndarray:
        """By coefficient, its degree of freedom less its effective one."""
        return self.shrinkage.diagonal()

    @property
    def lost_in_tests(self) -> np.ndarray:
        """The same, for the fit that is corrected for its own bias."""
        return np.einsum("ij,ji->i", self.shrinkage, self.shrinkage)


@one_blas_thread
def smoothing_of(summit: Summit) -> tuple[Smoothing, np.ndarray]:
    """With the Bayesian covariance, at unit dispersion."""
    h, x, information = summit.h, summit.x, _information(summit)
    spreads = abs(x[h.variances][len(h.entries) :])
    scales = abs(h.scales(x)[0])  # never quite zero, so that the covariance is definite
    matrix = scales[:, None] * information * scales + np.diag(1.0 * h.penalised)
    inverse = masked_inverse(matrix, h.inner | (h.free[: h.width] & (matrix.diagonal() > 0)))
    covariance = scales[:, None] * inverse * scales
    shrinkage = np.where(h.penalised, np.eye(h.width) - covariance @ information, 0)

    # The coefficients, and their errors, follow each penalty's logarithm, which is itself unsure.
    shares = h.roughness * (scales / np.where(spreads > 0, spreads, np.inf)[:, None]) ** 2
    follows = shares * summit.params @ shrinkage.T
    known = shares @ np.square(np.eye(h.width) - inverse) @ shares.T / 2
    moves = follows @ information @ follows.T / summit.dispersion
    widens = shares @ (shrinkage * (shrinkage - shrinkage @ shrinkage).T) @ shares.T / 4
    cost = np.vdot(np.linalg.pinv(known, 1e-10), moves)
    cost += np.vdot(np.linalg.inv(known + _VAGUE * np.eye(len(known))), widens)
    own = slice(h.width - h.model.family.nuisance)
    found = Smoothing(information[own, own], shrinkage[own, own], spreads, 0.0)
    most = (found.lost - found.lost_in_tests).sum()
    return found._replace(choice=float(min(cost, most))), covariance


def _information(summit: Summit) -> np.ndarray:
    """The expected one, where there is such a thing, as in a fit without smooths."""
    h, border = summit.h, summit.found.local.curvature.border
    assert border
    if h.effects or h.model.canonical or not h.model.family.exponential:
        return border.remainder
    p = h.width - h.model.family.nuisance
    model = h.model.replace(family=h.model.family.fixed(summit.params[p:]))

    def of_block(block: Block) -> np.ndarray:
        weights = by_row(working_terms, model, block.predictor(summit.params[:p]), block.y)[2]
        given = block.complete().weights
        weights = np.where(given > 0, weights * given, 0)
        return gram(columns_of(h.model, block)[:1], lambda *_: weights, h.width)

    return h.rows.fold(of_block) + np.diag(border.remainder.diagonal() * (np.arange(h.width) >= p))


@dataclass(frozen=True, eq=False)
class Smoothed(Shared):
    """Of a fit with smooths and no random effects."""

    smoothing: Smoothing

    title, clustered = "smooths by REML", "HC0"
    refusals = {Need.LIKELIHOOD: Refusal.SMOOTH_LIKELIHOOD, Need.CR2: Refusal.SMOOTH_CR2}  # noqa: RUF012

    @property
    def parameters(self) -> float:  # type: ignore[override]
        return self.smoothing.choice

    @property
    def rank(self) -> float:  # type: ignore[override]
        return -float(self.smoothing.lost.sum())
