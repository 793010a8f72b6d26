"""Negative binomial dispersions for experiments with few samples and many responses.

Each response's Cox-Reid adjusted likelihood of `alpha = 1 / theta` is evaluated on a grid. A prior,
log-normal about a trend in the mean count, is fitted to all of them by marginal likelihood. The
posterior gives each response a dispersion, and degrees of freedom for its uncertainty.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from glmjax.core.block import Block
from glmjax.core.model import Model
from glmjax.core.status import Status
from glmjax.data.cells import Cells
from glmjax.designs.traced import Columns
from glmjax.errors import InputError
from glmjax.families.exponential import EstimatedNegativeBinomial
from glmjax.fitting import chunks
from glmjax.many.responses import Responses
from glmjax.numerics.compiling import program
from glmjax.numerics.control import Array
from glmjax.numerics.special import weighted

_LOG_ALPHAS = np.arange(-11.0, 4.1, 0.25)
_KNOTS = 6
_OUTLIERS, _OUTLIER_SPREAD = 0.02, 2.0  # the share of responses that ignore the trend, and how far
_FLOOR = 0.01  # added to counts for the rough fit, so that a condition with none has a finite mean


def size_factors(counts: Cells) -> np.ndarray:
    """Each row's depth: the median ratio of its counts to the responses' geometric means."""
    ratios = []
    for members in np.array_split(np.arange(len(counts.names)), len(counts.names) // 1000 + 1):
        block = counts.columns(members)
        logs = np.log(block[np.all((block > 0) & (block < np.inf), axis=1)], dtype=float)
        ratios.append(logs - logs.mean(axis=1, keepdims=True))
    if sum(map(len, ratios)) < 10:
        raise InputError(
            "Size factors need at least 10 responses that are positive in every row. For sparser "
            "counts, pass each row's total as `exposure=` in their place."
        )
    return np.exp(np.median(np.concatenate(ratios), axis=0))


class _Lifted(Cells):
    def columns(self, members: np.ndarray) -> np.ndarray:
        counts = super().columns(members)
        return np.where(counts == 0, _FLOOR, counts)


@np.errstate(all="ignore")
def shrink(responses: Responses) -> tuple[np.ndarray, np.ndarray]:
    """Each response's `alpha`, and the degrees of freedom of its variance."""
    count, (n, p) = len(responses.names), responses.data.X.shape
    rough = replace(
        responses, y=_Lifted(**vars(responses.y)), alpha=np.full(count, 0.1), penalty=None
    ).fit()
    coef, shared = np.nan_to_num(rough.coef), chunks.share(responses.data.X, np.zeros(p, bool))
    likelihood, mean = np.zeros((count, len(_LOG_ALPHAS))), np.zeros(count)

    def work(members: np.ndarray) -> None:
        block, _, _ = responses.pose(members, np.ones(n, bool))
        eta = coef[members] @ responses.data.X.T + (0 if block.offset is None else block.offset)
        block = block._replace(y=1.0 * block.y)
        mean[members] = (block.weights * block.y).sum(axis=1) / block.weights.sum(axis=-1)
        likelihood[members] = _adjusted(
            responses.model, block._replace(design=shared.design, offset=eta), shared.kept
        )

    chunks.each(chunks.split(np.arange(count), n, p), work)
    usable = (
        (rough.status < Status.NOT_CONVERGED) & (mean > 0) & np.isfinite(likelihood).all(axis=1)
    )
    alpha, df = np.full(count, 0.1), np.full(count, np.inf)
    if usable.any():
        posterior = _posterior(likelihood[usable], np.log(mean[usable]))
        # A test's statistic is proportional to this precision. Matching its first two moments to a
        # chi-square's gives the moderated t-test, exactly so for a conjugate prior.
        precision = 1 / (1 / mean[usable, None] + np.exp(_LOG_ALPHAS))
        expected = (posterior * precision).sum(axis=1)
        df[usable] = (
            2 * expected**2 / (posterior * (precision - expected[:, None]) ** 2).sum(axis=1)
        )
        alpha[usable] = 1 / expected - 1 / mean[usable]
    return alpha, df


@program
def _adjusted(model: Model, block: Block, kept: Array) -> Array:
    """The log-likelihood less half the information's log determinant, by response and alpha."""
    design, y, weights, eta, *_ = block

    def at(alpha: Array) -> Array:
        given = model.replace(family=EstimatedNegativeBinomial(alpha=alpha))
        loglik = weighted(weights, given.loglik(eta, y)).sum(axis=1)
        information = jax.vmap(Columns(design.columns).gram)(
            weighted(weights, given.expected_weight(eta))
        )
        # The ridge keeps the determinant of a response with missing cells from vanishing.
        ridge = 1e-10 * information.trace(axis1=1, axis2=2)[:, None, None] * jnp.eye(len(kept))
        root = jnp.linalg.cholesky(information + ridge)
        return loglik - jnp.where(kept, jnp.log(root.diagonal(axis1=1, axis2=2)), 0).sum(axis=1)

    return jax.lax.map(at, jnp.exp(_LOG_ALPHAS)).T


def _posterior(loglik: np.ndarray, log_mean: np.ndarray) -> np.ndarray:
    """Probabilities on the grid, under the prior of greatest marginal likelihood."""
    from scipy.optimize import minimize

    likelihood = np.exp(loglik - loglik.max(axis=1, keepdims=True))
    count = int(np.clip(len(log_mean) // 200, 1, _KNOTS))
    knots = np.unique(np.quantile(log_mean, np.linspace(0.02, 0.98, count)))
    hats = np.column_stack([np.interp(log_mean, knots, one) for one in np.eye(len(knots))])

    def joint(params: np.ndarray, rows: slice) -> np.ndarray:
        gaps = _LOG_ALPHAS - (hats[rows] @ params[:-1])[:, None]
        bells = [np.exp(-0.5 * (gaps / spread) ** 2) for spread in (params[-1], _OUTLIER_SPREAD)]
        usual, wide = (bell / bell.sum(axis=1, keepdims=True) for bell in bells)
        return likelihood[rows] * ((1 - _OUTLIERS) * usual + _OUTLIERS * wide)

    some = slice(None, None, len(log_mean) // 3000 + 1)  # plenty for so few parameters
    bounds = [(_LOG_ALPHAS[0], _LOG_ALPHAS[-1])] * len(knots) + [(0.25, 3)]
    best = minimize(
        lambda params: -np.log(joint(params, some).sum(axis=1)).mean(),
        np.append(np.full(len(knots), -2.5), 1),
        bounds=bounds,
        options={"ftol": 1e-7},
    )
    posterior = joint(best.x, slice(None))
    return posterior / posterior.sum(axis=1, keepdims=True)
