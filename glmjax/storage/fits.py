"""A whole result to and from JSON: its parts, and the facts that were computed from its rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from glmjax.catalogue import choose
from glmjax.core.model import Model
from glmjax.core.penalty import Penalty, Shrinkage
from glmjax.core.statistics import Totals
from glmjax.core.status import Status
from glmjax.data import Encoder
from glmjax.data.joint import JointEncoder
from glmjax.estimation.counts import Census, Marked
from glmjax.estimation.estimate import Estimate
from glmjax.inference import wald
from glmjax.inference.clusters import Stack
from glmjax.inference.covariance import INFORMATION, KINDS, Covariance
from glmjax.inference.satterthwaite import Satterthwaite
from glmjax.interchange.arrays import (
    array_from_json,
    array_to_json,
    number_from_json,
    number_to_json,
)
from glmjax.results.base import Base
from glmjax.results.given import Given
from glmjax.results.penalized import NoCovariance
from glmjax.results.result import Result
from glmjax.storage.encoders import encoder_to_json
from glmjax.storage.models import model_to_json
from glmjax.storage.rowless import (
    NoRows,
    knowing,
)
from glmjax.storage.solutions import solution_from_json, solution_to_json

# The cached properties of an estimate that a file keeps: numbers, and named tuples of plain values.
_NUMBERS = (
    "dispersion",
    "df_dispersion",
    "loglik",
    "null_deviance",
    "yes_or_no",
    "constant_column",
    "reach",
    "profilable",
)
_RECORDS: dict[str, Any] = {"census": Census, "separation": Marked, "on_boundary": Marked}


def result_to_json(fit: Base) -> dict[str, Any]:
    estimate, data = fit._estimate, fit._estimate.data
    body = {
        "model": model_to_json(estimate.model),
        "response": {"name": data.response, "success": data.success},
        "encoder": encoder_to_json(data.encoder),
        "columns": dict(fit._given.names),
        "facts": _facts_to_json(estimate),
        "solution": solution_to_json(estimate.solution),
    }
    if estimate.penalty:
        return body | {"penalty": _penalty_to_json(estimate)}
    assert isinstance(fit, Result)
    if fit._interval_method == "profile":
        fit.summary()  # finds the limits that it shows, while there are rows to find them from
    if fit._interval_method == "profile" or (fit._profiles and not fit._covariance.robust):
        fit._statistics("profile")
    return body | {
        "errors": _covariance_to_json(fit._covariance),
        "profiles": [[float(k), array_to_json(v)] for k, v in fit._profiles.items() if k],
        "signed_roots": array_to_json(fit._profiles.get(None)),
    }


def result_from_json(body: Mapping[str, Any], model: Model, encoder: Encoder) -> Base:
    width, facts = len(encoder.terms), _facts_from_json(body["facts"])
    if not facts["census"].named:  # version 1 kept those names only with the other columns'
        facts["census"] = facts["census"]._replace(named=dict(body["columns"]))
    data = NoRows(encoder, body["response"]["name"], body["response"]["success"])
    if isinstance(encoder, JointEncoder):
        model = model.replace(family=model.family.replace(classes=len(encoder.classes)))
    solution = solution_from_json(body["solution"], width, model.family.nuisance)
    if "penalty" in body:
        saved = body["penalty"]
        penalized = Estimate(model, data, solution, _penalty_from_json(saved, width))
        return Result(
            NoCovariance(knowing(penalized, **facts, rank=number_from_json(saved["rank"])))
        )
    estimate = knowing(Estimate(model, data, solution), **facts)
    profiles = {level: array_from_json(limits, (2, width)) for level, limits in body["profiles"]}
    given = Given(None, dict(body["columns"]))
    covariance = _covariance_from_json(body["errors"], estimate)
    if "signed_roots" not in body:  # in version 1, every test was Wald's
        profiles[None] = wald.statistic(estimate.coef, covariance.se)
    elif body["signed_roots"]:
        profiles[None] = array_from_json(body["signed_roots"], (width,))
    return Result(covariance, given, profiles)


def _facts_to_json(estimate: Estimate) -> dict[str, Any]:
    return {
        "status": estimate.status.name,
        "deviance": number_to_json(estimate.totals.deviance),
        **{name: number_to_json(getattr(estimate, name)) for name in _NUMBERS},
        **{name: getattr(estimate, name)._asdict() for name in _RECORDS},
    }


def _facts_from_json(data: Mapping[str, Any]) -> dict[str, Any]:
    def record(kind: Any, fields: Mapping[str, Any]) -> Any:
        return kind(**{key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()})

    return {
        "status": Status[data["status"]],
        "totals": Totals(number_from_json(data["deviance"]), np.nan, np.nan, np.nan),
        **{name: number_from_json(data[name]) for name in _NUMBERS},
        **{name: record(kind, data[name]) for name, kind in _RECORDS.items()},
    }


def _covariance_to_json(covariance: Covariance) -> dict[str, Any]:
    """Only the matrices that do not follow from the solution's own."""
    matrices = {"on_basis": covariance.on_basis} if covariance.robust else {}
    if covariance.information != "expected" and not covariance.estimate.model.canonical:
        matrices["bread"] = covariance.bread
    return {
        "information": covariance.information,
        "kind": covariance.kind,
        "reason": covariance.reason,
        "n_clusters": list(covariance.n_clusters),
        **({"satterthwaite": _satterthwaite_to_json(covariance)} if covariance.corrected else {}),
        "negligible": number_to_json(covariance.negligible),
        "theta_se": number_to_json(covariance.theta_se),
        **{name: array_to_json(matrix, symmetric=True) for name, matrix in matrices.items()},
    }


def _covariance_from_json(data: Mapping[str, Any], estimate: Estimate) -> Covariance:
    information = choose("information", data["information"], INFORMATION)
    square = (estimate.width,) * 2
    kind = choose("cov", data["kind"], KINDS)
    covariance = knowing(
        Covariance(estimate, information, kind, reason=data.get("reason")),
        n_clusters=tuple(data["n_clusters"]),
        negligible=number_from_json(data["negligible"]),
        theta_se=number_from_json(data["theta_se"]),
        **{key: array_from_json(data[key], square) for key in ("bread", "on_basis") if key in data},
    )
    if covariance.corrected:
        knowing(covariance, **_satterthwaite_from_json(data["satterthwaite"], covariance))
    return covariance


def _satterthwaite_to_json(covariance: Covariance) -> dict[str, Any]:
    own, arrays = covariance.satterthwaite, {"df": covariance.coef_df}
    if own and (summary := own.summary):
        arrays |= {"root": own.root, **summary}
    return {name: array_to_json(array, name == "fourth") for name, array in arrays.items()}


def _satterthwaite_from_json(data: Mapping[str, Any], covariance: Covariance) -> dict[str, Any]:
    width, p = covariance.estimate.width, int(covariance.estimate.kept.sum())
    own, (count,) = None, covariance.n_clusters
    if "root" in data:
        own = Satterthwaite(array_from_json(data["root"], (width, p)), count)
        if own.has_moments:
            mean = array_from_json(data["mean"], (p, p))
            knowing(own, moments=(mean, array_from_json(data["fourth"], (p * p, p * p))))
        else:
            knowing(own, stacks=[Stack.of(array_from_json(data["grams"], (count, 2 * p, 2 * p)))])
    return {"coef_df": array_from_json(data["df"], (width,)), "satterthwaite": own}


def _penalty_to_json(estimate: Any) -> dict[str, Any]:
    penalty, bounds, _ = estimate.penalty
    return {
        "strength": float(penalty.strength),
        "l1_ratio": number_to_json(penalty.l1_ratio),
        "factor": array_to_json(penalty.factor),
        "standardize": bool(penalty.standardize),
        "matrix": array_to_json(penalty.matrix, symmetric=True),
        "bounds": array_to_json(bounds),
        "rank": number_to_json(estimate.rank),
    }


def _penalty_from_json(data: Mapping[str, Any], width: int) -> Shrinkage:
    penalty = Penalty(
        float(data["strength"]),
        number_from_json(data["l1_ratio"]),
        array_from_json(data["factor"], (width,)),
        bool(data["standardize"]),
        array_from_json(data["matrix"], (width, width)),
    )
    bounds = array_from_json(data["bounds"], (2, width))
    return Shrinkage(penalty, None if bounds is None or np.isinf(bounds).all() else tuple(bounds))
