"""The names that `import glmjax` offers. Add a public name here."""

import scipy.sparse
import scipy.special  # noqa: F401  These two take longer to import than most fits do.

from glmjax import families, links
from glmjax.api.glm import glm
from glmjax.api.load import load
from glmjax.api.many import glm_by, glm_many, glm_scan
from glmjax.api.path import glm_path
from glmjax.api.pure import Fit, fit
from glmjax.api.pure.random import Random
from glmjax.classification import brier_score, calibration, confusion, log_loss, roc
from glmjax.contingency import mantel_haenszel, two_by_two
from glmjax.core.family import Family
from glmjax.core.link import Link
from glmjax.core.penalty import Penalty
from glmjax.core.status import Status
from glmjax.data.survey import Survey
from glmjax.errors import ConvergenceError, FitWarning, InputError
from glmjax.results.bootstrap import Bootstrap
from glmjax.results.comparison import compare
from glmjax.results.many import Results
from glmjax.results.path import Path
from glmjax.results.pooled import Pooled, pool
from glmjax.results.publication import table
from glmjax.results.result import Result

__all__ = [
    "Bootstrap",
    "ConvergenceError",
    "Family",
    "Fit",
    "FitWarning",
    "InputError",
    "Link",
    "Path",
    "Penalty",
    "Pooled",
    "Random",
    "Result",
    "Results",
    "Status",
    "Survey",
    "brier_score",
    "calibration",
    "compare",
    "confusion",
    "families",
    "fit",
    "glm",
    "glm_by",
    "glm_many",
    "glm_path",
    "glm_scan",
    "links",
    "load",
    "log_loss",
    "mantel_haenszel",
    "pool",
    "roc",
    "table",
    "two_by_two",
]
