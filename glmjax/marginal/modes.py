"""The mode of what is integrated out, at given parameters, and the curvature there."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from glmjax.core.block import Block
from glmjax.core.rows import Whole
from glmjax.marginal.hierarchy import Hierarchy
from glmjax.marginal.rows import Columns, Derivatives, columns_of, derivatives, gram, project
from glmjax.numerics.control import Array, epsilon, namespace, select, until, when
from glmjax.numerics.linalg import masked_inverse, masked_logdet, total
from glmjax.steps.elimination import Elimination

T = TypeVar("T")
_MOST_STEPS = 100


class Latent(NamedTuple):
    """A vector over all that is integrated out, or several on the first axis."""

    v: Array  # by coefficient, and zero for the others
    u: Array

    def dot(self, other: "Latent") -> Array:
        return self.v @ other.v.T + self.u @ other.u.T


class Border(NamedTuple):
    """The coefficients' part of a curvature, once the effects are eliminated."""

    lift: Array  # by coefficient: the effects that come nearest to its column
    information: Array  # of the coefficients, with the effects held
    remainder: Array  # and with the effects free
    inverse: Array  # of the whole, for `v`


class Curvature(NamedTuple):
    effects: Elimination | None
    border: Border | None
    logdet: Array


class Local(NamedTuple):
    """The joint log-likelihood around a point, at unit dispersion."""

    x: Array
    u: Array
    terms: Derivatives | None  # None unless the rows are one block
    value: Array
    score: Latent  # of the rows alone, in the coefficients and the effects themselves
    curvature: Curvature
    step: Latent  # Newton's
    promise: Array  # twice the gain that it would bring, in units of log-likelihood


def predictors_at(h: Hierarchy, block: Block, x: Array, u: Array) -> list[Array]:
    eta, *further = h.model.family.predictors(block, h.coefficients(x))
    if h.effects is not None:
        eta = eta + h.effects.times(h.effects.mixed(h.factor(x), u))
    return [eta, *further]


def over_rows(
    h: Hierarchy, x: Array, terms: Derivatives | None, f: Callable[[list[Columns], Derivatives], T]
) -> T:
    """The sum of `f` over the blocks, whose derivatives are found anew if they were not kept."""

    def of_block(block: Block) -> T:
        own = terms or derivatives(h.model, block, predictors_at(h, block, x, None), h.latent)
        return f(columns_of(h.model, block), own)

    return h.rows.fold(of_block)


def spherical(h: Hierarchy, x: Array, score: Latent) -> Latent:
    """From derivatives in the coefficients and the effects, those in `v` and `u`."""
    v = score.v[..., : h.width] * h.inner * (h.scales(x)[0] if len(h.roughness) else 1)
    return Latent(v, h.effects.mixed(h.factor(x).T, score.u) if h.effects else score.u)


def prior(h: Hierarchy, x: Array, u: Array) -> Latent:
    """What has a normal distribution."""
    return Latent(x[: h.width] * h.penalised, u)


def coupling(h: Hierarchy, columns: Sequence[Columns], terms: Derivatives, width: int) -> Array:
    """`X' W Z`."""
    assert h.effects is not None
    parts = (h.effects.project(own.values * terms.curvature(0, own.predictor)) for own in columns)
    return sum(own.placed(part, width) for own, part in zip(columns, parts, strict=True))


def curvature_of(
    h: Hierarchy, x: Array, terms: Derivatives | None, information: Array
) -> Curvature:
    """`information` is the coefficients', if any is integrated out."""
    effects = None
    if h.effects and terms:
        effects = Elimination.of(h.effects, h.factor(x), terms.curvature(0, 0))
    logdet = effects.logdet if effects else 0
    if information is None:
        return Curvature(effects, None, logdet)
    xp, lift, remainder = namespace(information), None, information
    if h.effects and effects and terms:
        edge = coupling(h, columns_of(h.model, h.rows.first), terms, h.width)
        edge = h.effects.mixed(h.factor(x).T, edge)
        lift = effects.solve(h.effects, edge)
        remainder = information - lift @ edge.T
    scales = h.scales(x)[0]
    matrix = scales[:, None] * remainder * scales + xp.diag(h.penalised.astype(x.dtype))
    border = Border(lift, information, remainder, masked_inverse(matrix, h.inner))
    return Curvature(effects, border, logdet + masked_logdet(matrix, h.inner))


def solve(h: Hierarchy, x: Array, curvature: Curvature, values: Latent) -> Latent:
    (effects, border, _), (v, u) = curvature, values
    solved = effects.solve(h.effects, u) if h.effects and effects else u
    if border is None:
        return Latent(v, solved)
    if border.lift is None:
        return Latent(v @ border.inverse, solved)
    lift = border.lift * h.scales(x)[0][:, None]
    v = (v - u @ lift.T) @ border.inverse
    return Latent(v, solved - v @ lift)


def expand(
    h: Hierarchy, x: Array, u: Array, cautious: Array = False, known: Curvature | None = None
) -> Local:
    """If `cautious`, with a curvature that is positive definite, and may not be the true one."""
    terms = None
    if isinstance(h.rows, Whole):
        block = h.rows.first
        terms = derivatives(h.model, block, predictors_at(h, block, x, u), h.latent)
        terms = when(cautious, Derivatives.concave, terms)

    def sums(columns: list[Columns], own: Derivatives) -> tuple[Array, Array, Array]:
        if not h.integrates:
            return total(own.value), namespace(x).zeros_like(x[: h.width]), None
        own = own if terms else when(cautious, Derivatives.concave, own)
        information = None if known else gram(columns, own.curvature, h.width)
        return total(own.value), project(columns, own.scores, h.width), information

    value, dense, information = over_rows(h, x, terms, sums)
    score = Latent(dense, h.effects.project(terms.scores[0]) if h.effects and terms else u)
    curvature, normal = known or curvature_of(h, x, terms, information), prior(h, x, u)
    gradient = Latent(*(a - b for a, b in zip(spherical(h, x, score), normal, strict=True)))
    step = solve(h, x, curvature, gradient)
    promise = step.dot(gradient) / h.dispersion(x) + 0 * curvature.logdet
    return Local(x, u, terms, value - normal.dot(normal) / 2, score, curvature, step, promise)


def moved(x: Array, u: Array, step: Latent, length: Array = 1.0) -> tuple[Array, Array]:
    change = namespace(x, step.v).concatenate([step.v, 0 * x[len(step.v) :]])
    return x + length * change, u + length * step.u


class _Search(NamedTuple):
    x: Array  # the last accepted point
    u: Array
    value: Array
    step: Latent
    promise: Array
    length: Array
    cautious: Array
    count: Array
    done: Array


def at_mode(h: Hierarchy, x: Array, u: Array, tolerance: Array) -> Local:
    """Newton's method, until the promise is within `tolerance`. It is NaN if that fails."""
    xp, real = namespace(x, u, h.rows.first.y), x.dtype.type
    if h.linear:
        local = expand(h, x, u)
        return expand(h, *moved(x, u, local.step), known=local.curvature)

    def advance(state: _Search) -> tuple[_Search, Local]:
        local = expand(h, *moved(state.x, state.u, state.step, state.length), state.cautious)
        rounding = 100 * epsilon(x) * abs(local.value)
        better = local.value + rounding >= state.value
        definite = local.promise >= 0
        stalled = local.promise > state.promise / 4
        close = local.promise <= xp.where(stalled, rounding / h.dispersion(x), 0) + tolerance
        accepted = state._replace(
            x=local.x,
            u=local.u,
            value=local.value,
            step=Latent(*(xp.where(definite, own, 0) for own in local.step)),
            promise=xp.where(definite, local.promise, xp.inf),
            length=real(1),
            cautious=~definite,
            done=close & ~state.cautious,
        )
        # With no point accepted yet, the way back is to zero effects.
        shortened = state._replace(length=state.length / 4, done=state.length < 1e-9)
        state = select(better, accepted, shortened)._replace(count=state.count + 1)
        failed = (state.count >= _MOST_STEPS) | (state.done & ~better)
        local = local._replace(promise=xp.where(failed, xp.nan, local.promise))
        return state._replace(done=state.done | failed), local

    start = Latent(xp.zeros_like(x[: h.width]), u)
    endless, no = real(xp.inf), xp.asarray(False)
    first = _Search(x, 0 * u, -endless, start, endless, real(1), no, xp.int32(0), no)
    return until(lambda state: state.done, advance, first)[1]
