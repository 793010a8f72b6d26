"""A family and a link to and from JSON.

Built-in ones are kept by name. Of any other, the file keeps its values at fixed points, against
which the one that the caller passes again is checked.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from glmjax import families, links
from glmjax.catalogue import build_model
from glmjax.core.family import Family
from glmjax.core.link import Link
from glmjax.core.model import Model
from glmjax.core.rowwise import by_row
from glmjax.errors import InputError
from glmjax.interchange.arrays import array_from_json, array_to_json
from glmjax.numerics.compiling import float64
from glmjax.numerics.control import Array

# Saved files hold values at these points, so a change to them needs a new version of the format.
_SIZES = np.array([0.003, 0.04, 0.21, 0.55, 0.9, 1.3, 2.2, 3.7, 6.1, 13.0, 47.0, 380.0])
_ETA = np.concatenate([-_SIZES[::-1], _SIZES])
_Y, _MU = (grid.ravel() for grid in np.meshgrid([-2.0, 0, 0.4, 1, 3, 25], [0.07, 0.6, 2.3, 31]))


def model_to_json(model: Model) -> dict[str, Any]:
    return {"family": _family_to_json(model), "link": _link_to_json(model), "method": model.method}


def model_from_json(data: Mapping[str, Any], family: Family | None, link: Link | None) -> Model:
    """`family` and `link` are the caller's, which are needed where the saved ones were custom."""
    if link is None and isinstance(family, Family) and "values" in data["link"]:
        link = family.link if isinstance(family.link, Link) else None
    given = {"family": family, "link": link}
    if missing := [key for key in given if "values" in data[key] and given[key] is None]:
        names = " and ".join(f"{key} ({data[key]['name']!r})" for key in missing)
        arguments = ", ".join(f"{key}=gj.{key.capitalize()}(...)" for key in missing)
        raise InputError(
            f"The model was fitted with your own {names}, and a file holds no code. Pass the same "
            f"again: gj.load(path, {arguments})."
        )
    with float64():
        family, link = family or families.restore(data["family"]), link or _link(data["link"])
        model = build_model(family, link, data["method"], np.float64)
    for key, found in (("family", _family_to_json(model)), ("link", _link_to_json(model))):
        if given[key] is not None:
            _require_same(key, data[key], found)
        if "values" in found:  # summaries go on calling it what they did
            model = model.replace(**{key: getattr(model, key).replace(name=data[key]["name"])})
    return model


def _family_to_json(model: Model) -> dict[str, Any]:
    family = model.family
    if family.saved:
        return family.saved
    values = np.concatenate([by_row(_loglik, model, _Y, _MU), family.means])
    return {"name": family.name, "values": array_to_json(values), "support": family.support}


def _link_to_json(model: Model) -> dict[str, Any]:
    link = model.link
    if isinstance(link, links.Power):
        return {"name": "power", "exponent": link.exponent}
    if link is links.BY_NAME.get(link.name):
        return {"name": link.name}
    return {"name": link.name, "values": array_to_json(by_row(_mean, model, _ETA))}


def _link(data: Mapping[str, Any]) -> Link:
    return links.power(data["exponent"]) if "exponent" in data else links.BY_NAME[data["name"]]


def _mean(model: Model, eta: Array) -> Array:
    return model.link.inverse(eta)


def _loglik(model: Model, y: Array, mu: Array) -> Array:
    """Each further parameter gets predictors of its own."""
    further = [mu / (k + 2) + y / 9 for k in range(len(model.family.parts))]
    return model.family.at(further).loglik(y, mu, links.identity)


def _require_same(key: str, saved: Mapping[str, Any], found: Mapping[str, Any]) -> None:
    if "values" not in saved:
        if found != saved:
            raise InputError(
                f"The saved model has the built-in {key} {saved['name']!r}. Leave out `{key}=`."
            )
    elif "values" not in found or not _close(found["values"], saved["values"]):
        raise InputError(
            f"The {key} that you passed gives other values than the saved one, {saved['name']!r}. "
            f"Pass the gj.{key.capitalize()} that the fit had, with the same parameters."
        )
    elif saved.get("support") not in (None, found.get("support")):
        raise InputError(f"The saved family has support={saved['support']!r}. Pass it again.")


def _close(found: Any, saved: Any) -> bool:
    return np.allclose(array_from_json(found), array_from_json(saved), 1e-9, 1e-14, equal_nan=True)
