"""From the names and objects that users pass to a `Model`."""

import difflib
from collections.abc import Collection
from functools import cache
from typing import Any

from glmjax import families, links
from glmjax.core.family import Family
from glmjax.core.link import Link
from glmjax.core.model import Model
from glmjax.core.penalty import Penalty
from glmjax.errors import InputError
from glmjax.families.custom import Custom

WIDEST = 2000  # the columns up to which a fit that needs no information matrix still gives one
_HINTS = {
    "power": "Give its exponent: gj.links.power(0.25).",
    "zero_inflated": 'Give its counts: gj.families.zero_inflated("poisson").',
    "hurdle": 'Give its counts: gj.families.hurdle("poisson").',
    "normal": "Did you mean 'gaussian'?",
    "logistic": "Use the family 'binomial' with the link 'logit'.",
}


def choose(option: str, value: Any, choices: Collection[str]) -> str:
    """`value` if it is one of `choices`, and otherwise an error that suggests the nearest."""
    if isinstance(value, str) and value in choices:
        return value
    close = difflib.get_close_matches(str(value).lower(), choices, n=1)
    hint = _HINTS.get(str(value).lower()) or (f"Did you mean {close[0]!r}?" if close else "")
    if callable(value) and option in ("family", "link"):
        wrapped = "gj.Link(inverse=f)" if option == "link" else "gj.Family(loglik=f)"
        hint = f"Call a built-in with its parameter, or wrap your own function f as {wrapped}."
    listed = ", ".join(map(repr, choices))
    raise InputError(
        f"Unknown {option} {value!r}. {hint} The choices are {listed}.".replace("  ", " ")
    )


def choose_solver(solver: Any, method: str, penalty: Any, bounds: Any) -> tuple[bool, Any]:
    """Whether to take Fisher steps, and the optax optimiser, if there is one."""
    if not hasattr(solver, "update"):
        choose("solver", solver, ("newton", "fisher", "lbfgs"))
    optimizer = None if solver in ("newton", "fisher") else solver
    if penalty is not None and not isinstance(penalty, Penalty):
        raise InputError(f"penalty is {penalty!r}. Give a gj.Penalty, such as gj.Penalty(0.1).")
    if method != "ml" and (optimizer or penalty or bounds):
        raise InputError(f"method={method!r} takes no penalty, bounds or optax solver.")
    if optimizer and (bounds or (penalty and not _is_smooth(penalty))):
        raise InputError("An optax solver needs a smooth objective: no bounds, and l1_ratio=0.")
    return solver == "fisher", optimizer


def _is_smooth(penalty: Penalty) -> bool:
    ratio = penalty.l1_ratio
    return (
        penalty.matrix is not None
        if ratio is None
        else isinstance(ratio, int | float) and not ratio
    )


def build_model(family: str | Family, link: str | Link | None, method: str, dtype: Any) -> Model:
    by_name = type(family) is str and type(method) is str and (link is None or type(link) is str)
    return (_remembered if by_name else _build)(family, link, method, dtype)


def _build(family: str | Family, link: str | Link | None, method: str, dtype: Any) -> Model:
    if not isinstance(family, Family):
        family = families.BY_NAME[choose("family", family, families.BY_NAME)]
    link = family.link if link is None else link
    link = _link(link)
    if family.parameters:
        family = Custom.of(family, {name: _link(own) for name, own in family.parameters}, dtype)
    if choose("method", method, ("ml", "firth", "jeffreys")) != "ml" and not family.exponential:
        raise InputError(
            f"method={method!r} needs the expected information, which the {family.name} family, "
            'given by its log-likelihood, lacks. Use a built-in exponential family, or method="ml".'
        )
    return Model(family.traced(dtype), link.traced(dtype), method)


def _link(link: str | Link) -> Link:
    return link if isinstance(link, Link) else links.BY_NAME[choose("link", link, links.BY_NAME)]


_remembered = cache(_build)
