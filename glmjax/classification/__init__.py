"""How well scores and predicted probabilities tell two classes apart."""

from glmjax.classification.decisions import Confusion, confusion
from glmjax.classification.probabilities import Calibration, brier_score, calibration, log_loss
from glmjax.classification.ranking import Roc, roc

__all__ = [
    "Calibration",
    "Confusion",
    "Roc",
    "brier_score",
    "calibration",
    "confusion",
    "log_loss",
    "roc",
]
