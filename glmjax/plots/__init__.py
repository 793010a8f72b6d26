"""Pictures of fits and classifiers. Each draws on `ax`, or on new axes, and returns them."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        'glmjax.plots needs matplotlib, from the extra `plot`: pip install ".[plot]"'
    ) from error

from glmjax.plots.adjusted import means
from glmjax.plots.boundaries import boundary, boundary_3d
from glmjax.plots.classifiers import calibration, confusion, roc
from glmjax.plots.curves import curve
from glmjax.plots.diagnostics import influence, mean_variance, qq, residuals
from glmjax.plots.estimates import bootstrap, forest, volcano
from glmjax.plots.levels import caterpillar
from glmjax.plots.paths import cross_validation, path
from glmjax.plots.smooths import smooth

__all__ = [
    "bootstrap",
    "boundary",
    "boundary_3d",
    "calibration",
    "caterpillar",
    "confusion",
    "cross_validation",
    "curve",
    "forest",
    "influence",
    "mean_variance",
    "means",
    "path",
    "qq",
    "residuals",
    "roc",
    "smooth",
    "volcano",
]
