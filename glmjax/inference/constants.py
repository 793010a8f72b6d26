"""The further parameters that have no formula, on their own scales."""

from glmjax.core.model import Model
from glmjax.core.rowwise import evaluate
from glmjax.inference.covariance import Covariance
from glmjax.numerics.calculus import slope
from glmjax.numerics.control import Array


def constants(covariance: Covariance) -> dict[str, tuple[float, float]]:
    """Each one's value and standard error."""
    estimate = covariance.estimate
    if not estimate.family.links:
        return {}
    parts = estimate.encoder.parts[1:]
    at = [part.slots.start for part in parts]
    pairs = evaluate(_inverted, estimate.model, estimate.coef[at], covariance.se[at])
    return {
        part.name: (float(value), float(error))
        for part, (value, error) in zip(parts, pairs, strict=True)
        if part.encoder is None
    }


def _inverted(model: Model, coef: Array, se: Array) -> list[tuple[Array, Array]]:
    triples = zip(model.family.links, coef, se, strict=True)
    return [(link.inverse(b), abs(slope(link.inverse, b)) * s) for link, b, s in triples]
