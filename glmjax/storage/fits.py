"""One fit to and from JSON: its parts, and the facts that were computed from its rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from glmjax.catalogue import choose
from glmjax.core.basis import Basis
from glmjax.core.model import Model
from glmjax.core.penalty import Penalty, Shrinkage
from glmjax.core.solution import Solution
from glmjax.core.statistics import Totals
from glmjax.core.status import Status
from glmjax.data import Dataset
from glmjax.diagnosis.recession import essential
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
from glmjax.storage import schema
from glmjax.storage.rowless import knowing
from glmjax.storage.schema import read, write
from glmjax.storage.shared import shared_from_json, shared_to_json


class Fit(NamedTuple):
    """What a file keeps of a result. Of a penalised one, only the covariance's estimate counts."""

    covariance: Covariance
    profiles: dict[float | None, np.ndarray]  # limits by their level, and under None the statistics


def fit_to_json(fit: Fit) -> dict[str, Any]:
    estimate = fit.covariance.estimate
    body = {
        "rows": write(schema.ROWS, estimate.census),
        "separated_rows": write(schema.MARKED_ROWS, estimate.separation),
        "boundary_rows": write(schema.MARKED_ROWS, estimate.on_boundary),
        "statistics": {
            "status": estimate.status.name,
            "deviance": number_to_json(estimate.totals.deviance),
            **write(schema.STATISTICS, estimate),
        },
        "solution": write(schema.SOLUTION, solution := estimate.solution),
        **shared_to_json(solution.shared),
    }
    if solution.basis is not None:
        body["solution"]["basis"] = write(schema.BASIS, solution.basis)
        body["solution"]["diagnosis"] = write(schema.DIAGNOSIS, solution)
    if solution.faces is not None:
        body["solution"]["faces"] = array_to_json(essential(solution.faces))
    if estimate.penalty:
        penalty, bounds, _ = estimate.penalty
        more = {"bounds": array_to_json(bounds), "rank": number_to_json(estimate.rank)}
        return body | {"penalty": write(schema.PENALTY, penalty) | more}
    profile = {
        "limits": [[float(level), array_to_json(v)] for level, v in fit.profiles.items() if level],
        "statistics": array_to_json(fit.profiles.get(None)),
    }
    return body | {"errors": _covariance_to_json(fit.covariance), "profile": profile}


def fit_from_json(
    body: Mapping[str, Any], model: Model, data: Dataset, functions: Any = None
) -> Fit:
    width, saved, statistics = len(data.encoder.terms), body["solution"], body["statistics"]
    solution = Solution(**read(schema.SOLUTION, saved, width + model.family.nuisance))
    solution = solution._replace(shared=shared_from_json(body, width, functions or {}))
    if "basis" in saved:
        basis = Basis(**read(schema.BASIS, saved["basis"], width))
        diagnosis = read(schema.DIAGNOSIS, saved["diagnosis"], width)
        solution = solution._replace(basis=basis, **diagnosis)
    if faces := saved.get("faces"):
        shape = faces["shape"][0], solution.flats.shape[1]
        solution = solution._replace(faces=array_from_json(faces, shape))
    penalty = _penalty_from_json(body["penalty"], width) if "penalty" in body else None
    estimate = knowing(
        Estimate(model, data, solution, penalty),
        status=Status[statistics["status"]],
        totals=Totals(number_from_json(statistics["deviance"]), np.nan, np.nan, np.nan),
        census=Census(**read(schema.ROWS, body["rows"])),
        separation=Marked(**read(schema.MARKED_ROWS, body["separated_rows"])),
        on_boundary=Marked(**read(schema.MARKED_ROWS, body["boundary_rows"])),
        **read(schema.STATISTICS, statistics),
    )
    if penalty:
        return Fit(
            Covariance(knowing(estimate, rank=number_from_json(body["penalty"]["rank"]))), {}
        )
    covariance, profile = _covariance_from_json(body["errors"], estimate), body["profile"]
    profiles = {level: array_from_json(limits, (2, width)) for level, limits in profile["limits"]}
    if profile["statistics"] == "wald":
        profiles[None] = wald.statistic(estimate.coef, covariance.se)
    elif profile["statistics"]:
        profiles[None] = array_from_json(profile["statistics"], (width,))
    return Fit(covariance, profiles)


def _covariance_to_json(covariance: Covariance) -> dict[str, Any]:
    """Only the matrices that do not follow from the solution's own."""
    own = covariance.information != "expected" and not covariance.estimate.model.canonical
    return {
        "information": covariance.information,
        "kind": covariance.kind,
        "reason": covariance.reason,
        "variance_df": number_to_json(covariance.variance_df),
        **write(schema.ERRORS, covariance),
        "inverse_information": array_to_json(covariance.bread, True) if own else None,
        "robust_covariance": array_to_json(covariance.on_basis, True)
        if covariance.robust
        else None,
        **({"satterthwaite": _satterthwaite_to_json(covariance)} if covariance.corrected else {}),
    }


def _covariance_from_json(data: Mapping[str, Any], estimate: Estimate) -> Covariance:
    information = choose("information", data["information"], INFORMATION)
    kind, square = choose("cov", data["kind"], KINDS), (estimate.width,) * 2
    matrices = {"bread": data["inverse_information"], "on_basis": data["robust_covariance"]}
    covariance = knowing(
        Covariance(
            estimate,
            information,
            kind,
            reason=data["reason"],
            variance_df=number_from_json(data["variance_df"]),
        ),
        **read(schema.ERRORS, data),
        **{name: array_from_json(matrix, square) for name, matrix in matrices.items() if matrix},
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


def _penalty_from_json(data: Mapping[str, Any], width: int) -> Shrinkage:
    penalty = Penalty(**read(schema.PENALTY, data, width))
    bounds = array_from_json(data["bounds"], (2, width))
    return Shrinkage(penalty, None if bounds is None or np.isinf(bounds).all() else tuple(bounds))
