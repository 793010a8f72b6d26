"""The test of one fitted model against a larger one."""

from collections.abc import Sequence

import jax
import numpy as np

from glmjax.designs.dense import Dense
from glmjax.diagnosis.rank import find_span
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference import significance
from glmjax.inference.significance import Outcome, Procedure
from glmjax.inference.words import listing


def compare(small: Estimate, procedure: Procedure) -> Outcome:
    """`procedure` is the larger fit's."""
    large = procedure.covariance.estimate
    _require_same_rows(small, large)
    _require_same_model(small, large)
    _require_nested(small, large)
    if procedure.statistic == "wald" and large.model.family.joint:
        raise InputError(
            "With several predictors, test the added terms by `hypothesis` or `anova`."
        )
    if procedure.constrains:
        constraints, gaps = _constraints(small, large)
        return procedure.judge(procedure.chi2(constraints, gaps), len(gaps), constraints)
    if procedure.statistic == "lr":
        chi2 = significance.likelihood_ratio(small, large, large.dispersion)
    else:
        everything = np.ones(large.width, bool)
        chi2 = significance.score(small, large.design(raw=True), everything, large.dispersion)
    return procedure.judge(chi2, large.rank - small.rank)


def _require_same_rows(small: Estimate, large: Estimate) -> None:
    if len(small.counts) != len(large.counts):
        raise InputError(
            f"The fits use different rows: {len(small.data.y):,} and {len(large.data.y):,}. Drop "
            "the rows with a missing value in either model first, and fit both to what is left."
        )
    pairs = {
        "responses": (small.block.y, large.block.y),
        "frequency weights": (small.counts, large.counts),
        "weights or trials": (small.block.weights, large.block.weights),
    }
    for name, pair in pairs.items():
        if not np.allclose(*pair, rtol=1e-12, atol=0):
            raise InputError(
                f"The fits use different rows: their {name} differ. Fit both to the same data."
            )


def _require_same_model(small: Estimate, large: Estimate) -> None:
    models = (e.model for e in (small, large))
    values, forms = zip(*map(jax.tree.flatten, models), strict=True)
    if forms[0] != forms[1] or not all(map(np.array_equal, *values)):
        raise InputError(
            "The fits differ in family, link or method, so neither is the other with terms left "
            "out. Compare their `aic`; for Poisson against negative binomial, see `overdispersion`."
        )


def _require_nested(small: Estimate, large: Estimate) -> None:
    if small.rank >= large.rank:
        raise InputError(
            f"The first model has {small.rank} coefficients and the second {large.rank}. Give the "
            "smaller model first, or compare models of one size by `aic`."
        )
    shift = small.block.offset - large.block.offset
    shift[abs(shift) <= 1e-12 * abs(large.block.offset)] = 0
    shifts = {"its offset": shift}
    for (outer, _), (inner, names) in zip(_designs(large), _designs(small), strict=True):
        both = Dense(np.column_stack([outer, inner, *shifts.values()]))
        added = find_span(both, np.ones_like(shift), np.ones(both.width, bool)).kept[
            outer.shape[1] :
        ]
        if added.any():
            raise InputError(
                "The models are not nested: the larger cannot reproduce "
                f"{listing(np.array([*names, *shifts])[added].tolist())} of the smaller. "
                "Compare their `aic`."
            )
        shifts = {}


def _designs(estimate: Estimate) -> list[tuple[np.ndarray, Sequence[str]]]:
    """Each formula's columns, and their names."""
    X = np.asarray(estimate.design(raw=True).X)
    if not estimate.family.joint:
        return [(X, estimate.data.encoder.terms)]
    encoder, ones = estimate.encoder, np.ones((len(X), 1))
    if encoder.ordered:
        return [(np.c_[ones, X], ["Intercept", *encoder.main.terms[encoder.skipped :]])]
    owners = zip((encoder.main, *encoder.further.values()), estimate.encoder.columns, strict=True)
    return [(X[:, at], own.terms) if own else (ones, ["Intercept"]) for own, at in owners]


def _constraints(small: Estimate, large: Estimate) -> tuple[np.ndarray, np.ndarray]:
    """What the smaller model imposes on the larger's basis, and how far the estimate is from it."""
    if large.separated.any():
        raise InputError(
            'The larger fit is separated, so it has no Wald test. Use test="lr" with cov="model".'
        )
    outer, inner, kept = large.design(), small.design(), large.kept
    root = np.linalg.cholesky(outer.gram(np.ones_like(large.data.y))[np.ix_(kept, kept)])
    spanned = np.linalg.solve(root, outer.cross(inner)[np.ix_(kept, small.kept)])
    normals = np.linalg.qr(spanned, "complete").Q[:, small.rank :].T
    constraints = np.zeros((len(normals), large.width))
    constraints[:, kept] = normals @ root.T
    change = outer.project(large.finite_eta - small.finite_eta)[kept]
    return constraints, normals @ np.linalg.solve(root, change)
