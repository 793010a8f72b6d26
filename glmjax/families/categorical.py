"""Responses that are one of several classes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from glmjax.core.block import Block
from glmjax.core.family import Family, Guess, Outcomes
from glmjax.core.law import Law
from glmjax.core.link import UNIT, Link
from glmjax.core.predictors import Repeated, Thresholds
from glmjax.core.words import Words
from glmjax.families.joint import Joint
from glmjax.numerics.control import Array, namespace
from glmjax.numerics.special import log1mexp
from glmjax.refusals import Refusal


class _Classes(NamedTuple):
    """The law of a class's number. Its moments are those of each class's indicator."""

    shares: np.ndarray
    ordered: bool

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.shares, self.shares * (1 - self.shares)

    def split(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        self._require_order()
        k = np.arange(len(self.shares))[:, None]
        below, at, above = (self.shares.sum(axis=0, where=side) for side in (k < y, k == y, k > y))
        return below, at, above

    def quantile(self, p: float) -> np.ndarray:
        self._require_order()
        return self._invert(p)

    def draw(self, rng: np.random.Generator, *repeats: int) -> np.ndarray:
        return self._invert(rng.random((*repeats, self.shares.shape[1])))

    def _invert(self, p: Array) -> Array:
        return sum(np.heaviside(p - below, 0) for below in self.shares[:-1].cumsum(axis=0))

    def _require_order(self) -> None:
        if not self.ordered:
            raise Refusal.UNORDERED_QUANTILE.error()


class Categorical(Joint):
    """The response is a class's number, from zero, and its mean is every class's probability."""

    categorical, means, rule = True, UNIT, "the number of a class"

    def admits(self, y: Array) -> Array:
        return (y >= 0) & (y < self.classes) & (y == namespace(y).floor(y))

    def law(self, outcomes: Outcomes, precision: np.ndarray) -> Law:
        return _Classes(outcomes["response"], self.has_thresholds)

    def shares(self, guess: Guess) -> Array:
        """Of the classes. None is zero, so that a start is finite."""
        y = guess.y
        totals = (y == jnp.arange(self.classes, dtype=y.dtype)[:, None]).astype(
            y.dtype
        ) @ guess.weights
        return (totals / totals.sum() + 0.1 / len(y)) / (1 + 0.1 * self.classes / len(y))

    def outward(self, y: Array, ends: Array) -> Array:
        """The margins are signed, so that a rise always favours the row's class."""
        return np.ones_like(self.margins(y, np.zeros((self._height, len(y)))))

    @property
    def _height(self) -> int:
        """How many predictors a row has."""
        raise NotImplementedError


class Multinomial(Categorical):
    """`eta` holds the log odds of each later class against the first."""

    name, link_name = "multinomial", "logit"
    words = Words(
        events={"": "{part} against {baseline}"},
        explanation="Each estimate is a log odds ratio of its class against {baseline}.",
    )
    symmetric = False  # the first class has a predictor too, and only a penalty fixes their level

    @property
    def _height(self) -> int:
        return self.classes - (not self.symmetric)

    def loglik(self, y: Array, eta: Array, link: Link) -> Array:
        eta = eta[1:] - eta[0] if self.symmetric else eta
        top = jax.lax.stop_gradient(jnp.maximum(eta.max(axis=0), 0))
        return self._own(y, eta) - top - jnp.log(jnp.exp(-top) + jnp.exp(eta - top).sum(axis=0))

    def _own(self, y: Array, eta: Array) -> Array:
        xp = namespace(y, eta)
        return xp.where(y == xp.arange(1, self.classes, dtype=y.dtype)[:, None], eta, 0).sum(axis=0)

    def start(self, guess: Guess) -> list[Array]:
        shares = self.shares(guess)
        return list(jnp.log(shares[-self._height :] / shares[0]))

    def outcomes(self, eta: Array, link: Link) -> Outcomes:
        return {"response": jax.nn.softmax(jnp.pad(eta, ((1, 0), (0, 0))), axis=0)}

    def arranged(self, runs: Sequence[Array]) -> tuple[Array, Sequence[Array]]:
        return jnp.stack(runs), ()

    def margins(self, y: Array, predictors: Array) -> Array:
        return self._own(y, predictors) - np.pad(predictors, ((1, 0), (0, 0)))

    def designs(self, block: Block) -> list[Any]:
        return [Repeated(block.design, self._height)]

    def runs(self, by_formula: Sequence[Any], constant: Any) -> list[Any]:
        return [by_formula[0]] * self._height

    def without_baseline(self) -> Family:
        return self.replace(symmetric=True)


class Ordinal(Categorical):
    """The probability of class `k` or lower is the inverse link of `threshold[k] - eta`."""

    name, link_name, has_thresholds, _height = "ordinal", "logit", True, 3
    words = Words(
        events={"": "a higher class"},
        explanation="{link}(P(class k or lower)) is threshold k less the predictor, so a positive "
        "estimate favours higher classes.",
    )

    def loglik(self, y: Array, eta: Array, link: Link) -> Array:
        below, above = (link.mean(cut - eta) for cut in self.further[0])
        first, last = y == 0, y == self.classes - 1
        high = ~first & (last | (below.mu > 0.5))  # then the upper tails keep more digits
        whole = jnp.where(high, below.log1m, above.log)
        # Far out, a term that is zero to rounding may have derivatives that overflow.
        whole = jnp.where(whole > -1e-300, 0, whole)
        gap = jnp.where(high, above.log1m, below.log) - whole
        alone = first | last | (gap < -700)
        return whole + jnp.where(alone, 0, log1mexp(jnp.where(alone, -1, gap)))

    def start(self, guess: Guess) -> list[Array]:
        cuts = guess.link.forward(self.shares(guess).cumsum()[:-1], UNIT)
        return [jnp.zeros_like(guess.eta), *(cuts + guess.moments.offset)]

    def outcomes(self, eta: Array, link: Link) -> Outcomes:
        """Here `further` is every threshold."""
        cuts = jnp.pad(self.further[0], ((1, 1), (0, 0)))

        def probability(k: Array) -> Array:
            around = [jax.lax.dynamic_slice_in_dim(cuts, k, 2)]
            return jnp.exp(self.at(around).loglik(k, eta, link))

        return {"response": jax.vmap(probability)(jnp.arange(self.classes))}

    def arranged(self, runs: Sequence[Array]) -> tuple[Array, Sequence[Array]]:
        return runs[0], [jnp.stack(runs[1:])]

    def margins(self, y: Array, predictors: Array) -> Array:
        below, above = predictors[1:] - predictors[0]
        return np.stack([np.where(y > 0, -below, 0), np.where(y < self.classes - 1, above, 0)])

    def designs(self, block: Block) -> list[Any]:
        return [block.design, Thresholds(block.y, self.classes - 1)]

    def predictors(self, block: Block, params: Array) -> list[Array]:
        """NaN unless the cuts are in order, which no row would notice around an empty class."""
        xp, (eta, around) = namespace(params), super().predictors(block, params)
        return [
            eta,
            around * xp.where(xp.all(xp.diff(params[block.design.width :]) > 0), 1, xp.nan),
        ]

    def runs(self, by_formula: Sequence[Any], constant: Any) -> list[Any]:
        return [by_formula[0], *[constant] * (self.classes - 1)]


multinomial = Multinomial()
ordinal = Ordinal()
