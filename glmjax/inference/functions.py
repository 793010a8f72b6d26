"""Inference on functions of the coefficients: linear hypotheses, and the delta method."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference.equations import unknown_term
from glmjax.inference.significance import Outcome, Procedure
from glmjax.numerics.compiling import float64


def hypothesis(
    procedure: Procedure, L: np.ndarray, rhs: np.ndarray
) -> tuple[Outcome, np.ndarray, np.ndarray]:
    """The test of `L @ coef = rhs`, and the values and standard errors of `L @ coef`."""
    covariance, estimate = procedure.covariance, procedure.covariance.estimate
    rows = _on_basis(estimate, L)
    values = rows @ estimate.solution.params[: estimate.width]
    outcome = procedure.judge(procedure.chi2(rows, values - rhs), len(L), rows)
    return outcome, values, covariance.errors(rows)


def delta(estimate: Estimate, f: Callable[[Any], Any]) -> tuple[Any, np.ndarray, np.ndarray]:
    """The labels, values and gradients of `f(coef)`. There are labels if it gives a dict."""
    labels: list[Any] = []

    def flat(coef: jax.Array) -> jax.Array:
        value = _call(f, coef, estimate.encoder.shown)
        if isinstance(value, Mapping):
            labels[:], value = list(value), [jnp.reshape(part, ()) for part in value.values()]
        return jnp.asarray(value, float).ravel()

    with float64():
        coef = jnp.asarray(
            np.where(np.isfinite(estimate.coef), estimate.coef, 1)[estimate.encoder.parametric]
        )
        try:
            _check_positions(f, np.array(coef))
            values, jacobian = np.array(flat(coef)), np.array(jax.jacfwd(flat)(coef))
        except jax.errors.JAXTypeError as error:
            raise InputError(
                "`delta` differentiates its function, which must use jax.numpy in place of numpy "
                f"or math. Tracing it gave: {str(error).splitlines()[0]}"
            ) from error
    if not (np.isfinite(values).all() and np.isfinite(jacobian).all()):
        raise InputError("The function or its derivative is not finite at the coefficients.")
    return labels or None, values, _on_basis(estimate, jacobian)


def read_null(null: Any, labels: list[Any] | None, count: int) -> np.ndarray:
    """A value for each of a function's `count` results."""
    try:
        given = [null[key] for key in labels or range(count)] if hasattr(null, "keys") else null
        if np.isfinite(values := np.broadcast_to(np.asarray(given, float), count)).all():
            return values
    except (KeyError, TypeError, ValueError):
        pass
    raise InputError(f"null is {null!r}. Give a finite number, or one for each of {count} results.")


def _check_positions(f: Callable[[Any], Any], coef: np.ndarray) -> None:
    """JAX would read the last coefficient for a position past the end, so try NumPy first."""
    try:
        with np.errstate(all="ignore"):
            f(coef)
    except (IndexError, AttributeError) as error:
        if "out of bounds" in str(error):
            raise InputError(f"There are only {len(coef)} coefficients: {error}.") from None


def _call(f: Callable[[Any], Any], coef: jax.Array, terms: tuple[str, ...]) -> Any:
    """`f` of the array, or of a dict by term if it looks coefficients up by name."""
    try:
        return f(coef)
    except (TypeError, IndexError) as error:
        if not any(word in str(error) for word in ("string index", "'str'")):
            raise
    try:
        return f(dict(zip(terms, coef, strict=True)))
    except KeyError as error:
        raise unknown_term(str(error.args[0]), {term: term for term in terms}) from None


def _on_basis(estimate: Estimate, derivatives: np.ndarray) -> np.ndarray:
    """Derivatives in the coefficients that are shown, as derivatives in the basis's parameters."""
    shown, derivatives = derivatives, np.zeros((len(derivatives), estimate.width))
    derivatives[:, estimate.encoder.parametric] = shown
    for j in np.flatnonzero(derivatives.any(axis=0) & ~np.isfinite(estimate.coef)):
        reason = (
            "it is aliased, a combination of earlier terms. Leave it out"
            if estimate.aliased[j]
            else 'separation leaves it no finite one. Use `anova`, with cov="model"'
        )
        raise InputError(f"`{estimate.data.encoder.terms[j]}` has no estimate to use: {reason}.")
    return derivatives @ estimate.to_coef
