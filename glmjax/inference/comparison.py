"""The test of one fitted model against a larger one."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import scipy

from glmjax.core.dependence import Need
from glmjax.core.family import Family
from glmjax.core.rows import Rows
from glmjax.data.split import side_by_side
from glmjax.designs.sparse import design_of
from glmjax.diagnosis.rank import Weighted, span_of
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.estimation.predicted import total_of
from glmjax.inference import components, significance
from glmjax.inference.predictors import Predictors
from glmjax.inference.significance import Outcome, Procedure
from glmjax.inference.terms import parts_of
from glmjax.inference.words import listing

_BY_AIC = "compare their `aic`, which `gj.compare([first, second])` tabulates."


class NotNested(InputError):
    """The fits share their rows, and neither is the other with terms left out."""


def compare(small: Estimate, procedure: Procedure) -> Outcome:
    """`procedure` is the larger fit's."""
    large = procedure.covariance.estimate
    _require_same_rows(small, large)
    _require_same_model(small, large)
    if small.shared.smoothing or large.shared.smoothing:
        raise NotNested(
            "Each fit chooses its own smoothness, so neither is the other with terms left out. "
            f"Test a term with `anova`, or {_BY_AIC}"
        )
    if large.shared.marginal and not (small.shared.marginal and alike(small, large)):
        return _with_variances(small, procedure)
    if not alike(small, large):
        raise NotNested(
            "The fits differ in their groups' effects, matched sets or working correlation. "
            "Give the smaller first, give both the same, or compare their `aic` or `qic`."
        )
    if small.rank >= large.rank:
        raise NotNested(
            f"The first model has {small.rank} coefficients and the second {large.rank}. Give the "
            f"smaller model first. For models of one size, {_BY_AIC}"
        )
    if (added := _added_columns(small, large)) is None:
        _require_nested(small, large, pairs := _side_by_side(small, large))
    if procedure.constrains:
        if added is None:
            constraints, gaps = _constraints(small, large, pairs)
        else:
            constraints, gaps = large.to_coef[added], large.coef[added]
        return procedure.judge(procedure.chi2(constraints, gaps), len(gaps), constraints)
    if procedure.statistic == "lr" and large.shared.marginal:
        chi2 = components.likelihood_ratio(small, large)
    elif procedure.statistic == "lr":
        chi2 = significance.likelihood_ratio(small, large, large.dispersion)
    else:
        chi2 = significance.score(small, large, np.ones(large.width, bool))
    return procedure.judge(chi2, large.rank - small.rank)


def _with_variances(small: Estimate, procedure: Procedure) -> Outcome:
    """The larger has more random effects. A variance cannot be negative, so if it adds one, half
    of the statistic's null distribution has one degree of freedom fewer (Stram and Lee, 1994). If
    it adds several, that p-value is an upper bound."""
    large = procedure.covariance.estimate
    own, every = ({*components.premises(e)} for e in (small, large))
    if not (own < every and small.rank <= large.rank):
        raise NotNested(
            "The models are not nested: the first has terms or random effects that the second "
            f"lacks. Give the smaller first, or {_BY_AIC}"
        )
    if procedure.statistic != "lr":
        raise InputError(
            'Only the likelihood ratio tests a variance. Use test="lr" and cov="model".'
        )
    if _added_columns(small, large) is None:
        _require_nested(small, large, _side_by_side(small, large))
    chi2 = max(components.likelihood_ratio(small, large), 0)
    chi2, df = chi2 * (chi2 > 1e-7), len(every - own) + large.rank - small.rank
    fewer = df - any(first == second for _, first, second in every - own)
    tails = [scipy.special.chdtrc(k, chi2) if k else float(chi2 == 0) for k in (fewer, df)]
    return Outcome(df, chi2, float(np.mean(tails)))


def alike(first: Estimate, second: Estimate) -> bool:
    """In what they assume of their rows' groups."""
    own, other = map(components.premises, (first, second))
    return len(own) == len(other) and all(map(np.array_equal, own, other))


def _side_by_side(small: Estimate, large: Estimate) -> Rows:
    """Both fits' `Predictors`, on each batch of the larger's rows."""
    if large.solution.shared:  # the same effects stand beside both designs
        zero = np.zeros(len(large.data.y))
        own = [Predictors(e, e.data.X, total_of(e.data.offset, zero)) for e in (small, large)]
        return large.rows_of(lambda _: own)
    offset, whole, reader = small.vectors.block.offset, small.data.X, large
    at_rest = dict.fromkeys(small.encoder.offset_sources, 1.0)
    if small.stream and large.stream:
        reader = large.reading(small.encoder.variables)
    elif small.stream:
        whole = small.map(lambda part: np.asarray(part.data.X))

    def pair(part: Estimate) -> tuple[Predictors, Predictors]:
        place = large.place_of(part.data)
        if part.data.batch is None or small.stream is None:
            X = whole[place]
        else:
            table = part.data.columns(small.encoder.variables)
            X = small.encoder.encode(table, compact=True, **at_rest).X
        return Predictors(small, X, offset[place]), Predictors.fitted(part)

    return reader.rows_of(pair)


def require_comparable(first: Estimate, second: Estimate) -> None:
    """That their likelihoods are of the same observations, in the same unit."""
    _require_same_rows(first, second)
    if any(Need.MEANS in e.shared.refusals for e in (first, second)) and not alike(first, second):
        raise InputError("A conditional likelihood compares only with another on the same sets.")
    families = first.family, second.family
    if len({_is_discrete(family) for family in families if family.has_likelihood} - {None}) > 1:
        raise InputError(
            f"Of the {families[0].name} and {families[1].name} likelihoods, one is a probability "
            "and the other a density. Compare their predictions on rows that were held out."
        )


def _is_discrete(family: Family) -> bool | None:
    """None if the family does not say."""
    if family.exponential:
        return not family.estimates_dispersion
    if family.support:
        return family.support in ("counts", "binary")
    return family.categorical or None


def _require_same_rows(first: Estimate, second: Estimate) -> None:
    first, second = first.vectors, second.vectors
    if len(first.counts) != len(second.counts):
        raise InputError(
            f"The fits use different rows: {len(first.data.y):,} and {len(second.data.y):,}. Drop "
            "the rows with a missing value in either model first, and fit both to what is left."
        )
    pairs = {
        "responses": (first.block.y, second.block.y),
        "frequency weights": (first.counts, second.counts),
        "weights or trials": (first.block.weights, second.block.weights),
    }
    if first.data.n_input == second.data.n_input > len(first.counts):
        pairs["dropped rows"] = first.data.positions, second.data.positions
    for name, pair in pairs.items():
        if not (np.array_equal(*pair) or np.allclose(*pair, rtol=1e-12, atol=0)):
            raise InputError(
                f"The fits use different rows: their {name} differ. Fit both to the same data."
            )


def _require_same_model(small: Estimate, large: Estimate) -> None:
    models = (e.model for e in (small, large))
    values, forms = zip(*map(jax.tree.flatten, models), strict=True)
    if forms[0] != forms[1] or not all(map(np.array_equal, *values)):
        raise NotNested(
            "The fits differ in family, link or method, so neither is the other with terms left "
            f"out. For Poisson against negative binomial, see `overdispersion`; or {_BY_AIC}"
        )


def _added_columns(small: Estimate, large: Estimate) -> np.ndarray | None:
    """A mask of them, if it is plain that the larger's design is the smaller's and some more."""
    places = {term: j for j, term in enumerate(large.encoder.terms)}
    plain = all(
        own.profilable and np.isfinite(own.coef).all() and {*own.encoder.terms} <= {*places}
        for own in (small, large)
    )
    offsets: Any = small.data.offset, large.data.offset
    if not (plain and np.array_equal(*offsets)):
        return None
    shared = [places[term] for term in small.encoder.terms]
    inner, outer = (own.design(raw=True).X.T for own in (small, large))
    same = all(np.array_equal(own, outer[j]) for own, j in zip(inner, shared, strict=True))
    return ~np.isin(range(large.width), shared) if same else None


def _require_nested(small: Estimate, large: Estimate, pairs: Rows) -> None:
    for formula, (inner, outer) in enumerate(zip(*map(_columns, (small, large)), strict=True)):

        def both(pair: tuple[Predictors, Predictors], formula: int = formula) -> Weighted:
            own, others = (rows.raw[formula].design.X for rows in pair)
            offset: Any = 0 if pair[1].offset is None else pair[1].offset
            shift = (pair[0].offset - offset) * (formula == 0)
            shift[abs(shift) <= 1e-12 * abs(offset)] = 0
            level = np.full((len(shift), 1), 1.0 * large.family.has_thresholds)
            X = side_by_side([level, others, own, shift[:, None]])
            return Weighted(design_of(X), np.ones_like(shift))

        names = [*inner, "its offset"]
        span = span_of(pairs.map(both), np.ones(1 + len(outer) + len(names), bool))
        added = span.kept[-len(names) :]
        if added.any():
            raise NotNested(
                "The models are not nested: the larger cannot reproduce "
                f"{listing(np.array(names)[added].tolist())} of the smaller. Instead, {_BY_AIC}"
            )


def _columns(estimate: Estimate) -> list[Sequence[str]]:
    """The names of those of each formula's design."""
    encoder, family = estimate.encoder, estimate.family
    parts = parts_of(encoder)[: 1 + len(family.parts) - family.nuisance]
    return [
        own.terms[len(own.terms) - (slots.stop - slots.start) :] if own else ["Intercept"]
        for _, own, slots in parts
    ]


def _constraints(small: Estimate, large: Estimate, pairs: Rows) -> tuple[np.ndarray, np.ndarray]:
    """What the smaller model imposes on the larger's basis, and how far the estimate is from it."""
    if large.diverging.any():
        raise InputError(
            'The larger fit is separated, so it has no Wald test. Use test="lr" with cov="model".'
        )

    def products(pair: tuple[Predictors, Predictors]) -> list[np.ndarray]:
        """The larger's columns times themselves, the smaller's, and the change between the fits."""
        inner, outer = ([own.design for own in rows.on_basis] for rows in pair)
        before, after = (rows.at(rows.estimate.solution.params) for rows in pair)
        if large.family.has_thresholds:  # the last then comes first, as a constant
            inner[0], outer[0] = inner[0].with_constant(), outer[0].with_constant()
        count = len(outer) - large.family.has_thresholds
        runs = list(zip(outer, inner, np.subtract(after, before), strict=True))[:count]
        blocks = [(own.cross(own), own.cross(other), own.project(v)) for own, other, v in runs]
        grams, crosses, changes = zip(*blocks, strict=True)
        return [*(scipy.linalg.block_diag(*own) for own in (grams, crosses)), np.hstack(changes)]

    (gram, cross, change), turn = pairs.fold(products), int(large.family.has_thresholds)
    kept, small_kept = np.roll(large.kept, turn), np.roll(small.kept, turn)
    root = np.linalg.cholesky(gram[np.ix_(kept, kept)])
    spanned = np.linalg.solve(root, cross[np.ix_(kept, small_kept)])
    normals = np.linalg.qr(spanned, "complete").Q[:, small.rank :].T
    constraints = np.zeros((len(normals), large.width))
    constraints[:, kept] = normals @ root.T
    return np.roll(constraints, -turn, 1), normals @ np.linalg.solve(root, change[kept])
