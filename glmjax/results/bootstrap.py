"""The result of `fit.bootstrap`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from glmjax.catalogue import choose
from glmjax.core.status import Status, endings
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference import wald
from glmjax.inference.bootstrap import Resamples, quantiles, resample
from glmjax.inference.covariance import Covariance
from glmjax.numerics.compiling import float64
from glmjax.refusals import Refusal
from glmjax.results.labels import relabel
from glmjax.results.random import by_model
from glmjax.results.summary import Summary, number

_KINDS = {
    "rows": "rows",
    "individuals": "individuals",
    "bayesian": "Bayesian weights",
    "parametric": "the fitted model",
}


def bootstrap(
    estimate: Estimate,
    clusters: Sequence[np.ndarray],
    n: int,
    seed: int,
    kind: str,
    strata: np.ndarray | None,
    statistic: Callable[[Any], Any] | None,
) -> "Bootstrap":
    measure = _Statistic(statistic, estimate.encoder.shown, estimate.encoder.parametric)
    observed = measure.values(estimate.coef[None])[0]
    resamples = resample(estimate, n, seed, kind, clusters, strata)
    return Bootstrap(resamples, measure, observed, measure.values(resamples.coef))


@dataclass(frozen=True)
class _Statistic:
    """A JAX function of the coefficients that gives a number, a vector or a dict of numbers."""

    function: Callable[[Any], Any] | None
    terms: tuple[str, ...]
    shown: np.ndarray  # those among all the coefficients

    def _flat(self, coef: jax.Array) -> jax.Array:
        value = self.function(coef) if self.function else coef
        parts = value.values() if isinstance(value, Mapping) else [value]
        return jnp.concatenate([jnp.ravel(jnp.asarray(part)) for part in parts])

    @cached_property
    def names(self) -> pd.Index:
        if self.function is None:
            return pd.Index(self.terms, name="term")
        value = self.function(jnp.ones(len(self.terms)))
        if not isinstance(value, Mapping):
            return pd.RangeIndex(jnp.asarray(value).size)
        sizes = {name: np.size(part) for name, part in value.items()}
        return pd.Index(
            [name if n == 1 else f"{name}[{i}]" for name, n in sizes.items() for i in range(n)]
        )

    def _map(self, f: Callable[[jax.Array], jax.Array], coefs: np.ndarray) -> np.ndarray:
        try:
            with float64():
                if self.function:  # NumPy refuses an index out of range, where JAX would clamp it
                    with suppress(AttributeError), np.errstate(all="ignore"):
                        self.function(coefs[0].copy())
                return np.asarray(
                    jax.jit(lambda coefs: jax.lax.map(f, coefs, batch_size=64))(coefs)
                )
        except (TypeError, AttributeError, IndexError) as error:
            raise InputError(
                "`statistic` must be a JAX function of the array of coefficients, such as "
                f"`lambda coef: jnp.exp(coef[1])`. Tracing it gave: {str(error).splitlines()[0]}"
            ) from error

    def values(self, coefs: np.ndarray) -> np.ndarray:
        coefs = coefs[:, self.shown]
        return self._map(self._flat, coefs) if self.function else coefs

    def errors(self, coefs: np.ndarray, covariances: np.ndarray, to_coef: np.ndarray) -> np.ndarray:
        """Delta-method standard errors, from covariances on a basis."""
        coefs, to_coef = coefs[:, self.shown], to_coef[self.shown]
        slopes = (
            self._map(jax.jacfwd(self._flat), np.nan_to_num(coefs)) @ to_coef
            if self.function
            else to_coef
        )
        return np.sqrt(((slopes @ covariances) * slopes).sum(axis=-1))


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """Replicates of the coefficients, or of a statistic of them."""

    _resamples: Resamples
    _statistic: _Statistic
    _observed: np.ndarray
    _values: np.ndarray

    @property
    def estimate(self) -> pd.Series:
        """The value on the data themselves."""
        return pd.Series(self._observed, self._statistic.names, name="estimate", copy=True)

    @property
    def replicates(self) -> pd.DataFrame:
        """A row for each. Separation gives infinite values, and failure gives NaN."""
        return pd.DataFrame(self._values, columns=self._statistic.names, copy=True)

    @property
    def variance_components(self) -> pd.DataFrame:
        """Each replicate's standard deviations and correlations of the random effects."""
        rows = self._resamples.scheme.estimate.data.random
        return by_model([own.term for own in rows], self._resamples.factors, None)

    @property
    def status(self) -> pd.Series:
        """How each replicate's fit ended."""
        return pd.Series(np.array(list(Status), object)[self._resamples.status], name="status")

    @property
    def se(self) -> pd.Series:
        """The standard deviation of the finite replicates only."""
        return self.replicates.where(np.isfinite(self._values)).std().rename("se")

    def conf_int(self, level: float = 0.95, method: str = "percentile") -> pd.DataFrame:
        """Limits by the `"percentile"`, `"basic"`, `"bca"` or `"studentized"` method.

        Infinite replicates count, so a limit may be infinite. If more replicates failed than one
        tail holds, the limits are NaN.
        """
        resamples, values, observed = self._resamples, self._values, self._observed
        if choose("method", method, ("percentile", "basic", "bca", "studentized")) == "bca":
            jackknife = self._statistic.values(resamples.jackknife)
            lower, upper = resamples.bca_limits(values, observed, level, jackknife)
        elif method == "studentized":
            lower, upper = self._studentized(wald.tail_area(level))
        else:
            lower, upper = resamples.limits(values, observed, level, method)
        return pd.DataFrame({"lower": lower, "upper": upper}, self._statistic.names)

    @np.errstate(all="ignore")
    def _studentized(self, tail: float) -> np.ndarray:
        resamples, statistic = self._resamples, self._statistic
        estimate = resamples.scheme.estimate
        if estimate.penalty is not None:
            raise Refusal.PENALIZED_ERRORS.error()
        if estimate.on_boundary.size or estimate.separation.size:
            raise InputError(
                'This fit has no errors to studentize by. Use method="bca" or "percentile".'
            )
        own = statistic.errors(
            estimate.coef[None], Covariance(estimate).on_basis[None], estimate.to_coef
        )[0]
        errors = statistic.errors(resamples.coef, resamples.covariances, estimate.to_coef)
        pivots = np.where(
            np.isinf(self._values), self._values, (self._values - self._observed) / errors
        )
        return self._observed - own * quantiles(
            pivots, np.array([[1 - tail], [tail]]), tail, self._observed
        )

    def summary(self, level: float = 0.95, method: str = "percentile") -> Summary:
        """The table that `print` shows. The arguments are those of `conf_int`."""
        scheme, limits = self._resamples.scheme, self.conf_int(level, method)
        columns = {
            "Estimate": [number(v) for v in self.estimate],
            "SE": [number(v, 3) for v in self.se],
        }
        for side, values in limits.items():
            columns[f"{side.capitalize()} {100 * level:g}%"] = [
                number(value, 3) for value in values
            ]
        notes = [f"The intervals use the {method.replace('bca', 'BCa')} method."]
        for name, flags in (
            ("Infinite", np.isinf(self._values)),
            ("Failed", np.isnan(self._values)),
        ):
            if flags.any():
                columns[name] = [f"{count:,}" for count in flags.sum(axis=0)]
        if not np.isfinite(self._values).all():
            notes.append(
                "Infinite replicates count in the intervals. SE uses the finite ones only."
            )
        source = (
            f"{len(scheme.units.counts):,} clusters"
            if scheme.cluster and scheme.kind == "rows"
            else _KINDS[scheme.kind]
        )
        source = "the survey's design" if scheme.estimate.census.surveyed else source
        title = f"Bootstrap from {source}" + ("" if scheme.strata is None else ", within strata")
        heading = [endings(self._resamples.status, "replicates")]
        labels = relabel(map(str, self._statistic.names), scheme.estimate.encoder)
        return Summary(title, heading, labels, columns, notes)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
