"""A batch to and from JSON: its tables, and what each model needs to predict."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from glmjax.core.model import Model
from glmjax.core.solution import Solution
from glmjax.core.statistics import Totals
from glmjax.core.status import Status
from glmjax.data import Dataset
from glmjax.estimation.counts import Census, Marked
from glmjax.estimation.estimate import Estimate
from glmjax.inference.covariance import Covariance, takes_counts
from glmjax.interchange.arrays import array_from_json, array_to_json
from glmjax.interchange.tables import TABLES
from glmjax.interchange.values import value_from_json, value_to_json
from glmjax.many.batch import Batch
from glmjax.many.fits import Fits
from glmjax.storage import schema
from glmjax.storage.fits import Fit, fit_from_json, fit_to_json
from glmjax.storage.random import terms_from_json, terms_to_json
from glmjax.storage.rowless import knowing

_BY_MODEL = {  # a file's key, and the array of `Fits`
    "coefficients": "coef",
    "errors": "se",
    "covariances": "cov",
    "robust": "robust",
    "robust_df": "own_df",
    "clusters": "n_clusters",
    "dispersion": "dispersion",
    "theta": "theta",
    "observations": "nobs",
    "rank": "rank",
    "df": "df",
    "status": "status",
}


@dataclass(frozen=True, eq=False)
class Loaded(Batch):
    """A batch without its rows. Some models were kept whole, among them an ordinary one."""

    fits: Fits
    whole: Mapping[int, Mapping[str, Any]]

    def dataset(self, member: int) -> Dataset:
        return self.data

    def saved(self, member: int) -> Fit:
        if member in self.whole:
            return fit_from_json(self.whole[member], self.model_of(member), self.data)
        fits, model = self.fits, self.model_of(member)
        like = self.saved(next(k for k in self.whole if is_ordinary(self, fits)[k])).covariance
        cov, robust, nobs = fits.cov[member], fits.robust[member], fits.nobs[member]
        if not cov.size:
            cov = np.where(np.eye(len(self.terms)), fits.se[member] ** 2, np.nan)
        nuisance = [np.arcsinh(fits.theta[member] ** -0.5)] * model.family.nuisance
        unit = np.pad(cov / fits.dispersion[member], (0, len(nuisance)))
        solution = Solution(np.append(fits.coef[member], nuisance), unit, 0)
        by_default = bool(robust and self.cov is None and not fits.n_clusters[member].any())
        estimate = knowing(
            Estimate(model, self.data, solution, like.estimate.penalty),
            status=Status(int(fits.status[member])),
            totals=Totals(*[np.nan] * 4),
            census=Census(int(nobs), int(nobs) if nobs % 1 == 0 else nobs, None, {}, ()),
            separation=Marked(),
            on_boundary=Marked(),
            rank=np.nan if self.penalty else len(self.terms),
            **schema.read(schema.STATISTICS, schema.write(schema.STATISTICS, like.estimate))
            | {
                "dispersion": fits.dispersion[member],
                "df_dispersion": nobs - fits.rank[member],
                "loglik": np.nan,
                "null_deviance": np.nan,
                "yes_or_no": by_default and takes_counts(model),
            },
        )
        kind = self.robust_kind if robust else "model"
        covariance = knowing(
            Covariance(estimate, kind=kind, variance_df=self.variance_df_of(member)),
            on_basis=cov,
            n_clusters=tuple(filter(None, fits.n_clusters[member].tolist())),
            negligible=0.0,
            theta_se=np.nan if nuisance else None,
            satterthwaite=None,
            **({"coef_df": fits.own_df[member]} if robust else {}),
        )
        return Fit(covariance, {})


def is_ordinary(batch: Batch, fits: Fits) -> np.ndarray:
    """The models that the tables alone describe."""
    poisson = np.isinf(fits.theta) & np.isfinite(fits.se).all(axis=1)
    poisson &= bool(batch.model.family.nuisance) and not batch.model.bounded
    ordinary = (fits.status == Status.CONVERGED) | (fits.status == Status.BOUNDARY) & poisson
    return ordinary & (batch.model.method == "ml" and not batch.is_dependent)


def batch_to_json(batch: Batch, fits: Fits, whole: Mapping[int, Fit]) -> dict[str, Any]:
    return {
        "names": value_to_json(batch.names, TABLES),
        "rows": schema.write(schema.ROWS, batch.census),
        "single_outcomes": batch.single_outcomes,
        "cov": batch.cov,
        "robust_kind": batch.robust_kind,
        "inverse_theta": array_to_json(batch.alpha),
        "variance_df": array_to_json(batch.variance_df),
        "penalized": batch.penalty is not None,
        "tables": {key: array_to_json(getattr(fits, name)) for key, name in _BY_MODEL.items()},
        "dependent": batch.is_dependent,
        "random_terms": terms_to_json(batch.random_terms),
        "random_factors": array_to_json(fits.factor),
        "smooths": array_to_json(fits.smooths),
        "whole": [[member, fit_to_json(fit)] for member, fit in whole.items()],
    }


def batch_from_json(body: Mapping[str, Any], model: Model, data: Dataset) -> Loaded:
    names, tables = value_from_json(body["names"], TABLES), body["tables"]
    fits = Fits(len(names), len(data.encoder.terms), all(tables["covariances"]["shape"]))
    for key, name in _BY_MODEL.items():
        values = getattr(fits, name)
        values[:] = array_from_json(tables[key], values.shape)
    batch = Loaded(
        *(model, data, names, fits, dict(body["whole"])),
        cov=body["cov"],
        penalty=body["penalized"] or None,
        alpha=array_from_json(body["inverse_theta"], (len(names),)),
        variance_df=array_from_json(body["variance_df"], (len(names),)),
    )
    census = Census(**schema.read(schema.ROWS, body["rows"]))
    facts = {"single_outcomes": body["single_outcomes"], "robust_kind": body["robust_kind"]}
    fits.factor = array_from_json(body["random_factors"])
    fits.smooths = array_from_json(body["smooths"])
    facts |= {
        "is_dependent": body["dependent"],
        "random_terms": terms_from_json(body["random_terms"], {}),
    }
    return knowing(batch, census=census, **facts)
