"""Generalized linear models on JAX."""

from glmjax import families, links
from glmjax.classification import brier_score, calibration, confusion, log_loss, roc
from glmjax.contingency import two_by_two
from glmjax.batched import glm_by, glm_many, glm_scan
from glmjax.core.family import Family
from glmjax.core.link import Link
from glmjax.core.status import Status
from glmjax.errors import ConvergenceError, FitWarning, InputError
from glmjax.labelled import glm
from glmjax.pure import Fit, fit
from glmjax.results.hypotheses import compare
from glmjax.results.result import Result

__all__ = [
    "ConvergenceError",
    "Family",
    "Fit",
    "FitWarning",
    "InputError",
    "Link",
    "Result",
    "Status",
    "brier_score",
    "calibration",
    "compare",
    "confusion",
    "families",
    "fit",
    "glm",
    "glm_by",
    "glm_many",
    "glm_scan",
    "links",
    "log_loss",
    "roc",
    "two_by_two",
]
