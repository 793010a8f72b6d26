"""What the calls in `features.py` ask for by the names of their arguments. None of it is timed."""

from functools import cached_property
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

import glmjax as gj
from benchmarks.harness import bernoulli, design

COLUMNS = 10
MODULES = {
    "sm": "statsmodels.api",
    "smf": "statsmodels.formula.api",
    "sandwich": "statsmodels.stats.sandwich_covariance",
    "linear": "sklearn.linear_model",
    "metrics": "sklearn.metrics",
    "curves": "sklearn.calibration",
    "glum": "glum",
    "pf": "pyfixest",
    "estimators": "glmjax.sklearn",
}


class Inputs:
    """Simulated data, the same in every process. A fit is made anew each time that it is asked
    for, so that no call finds the answer to an earlier one in its cache."""

    def __init__(self, rows, seed, folder):
        self.rows, self.seed, self.folder = rows, seed, Path(folder)
        self.models = int(np.clip(10_000_000 // rows, 10, 1000))  # or replicates
        self.few = range(max(self.models // 20, 1))  # those of them that a looping peer does
        self.lambdas = np.geomspace(0.1, 0.005, 5).tolist()
        self.names = [f"x{j}" for j in range(1, COLUMNS)]
        self.formula = f"y ~ {' + '.join(self.names)}"

    def __getitem__(self, name):
        return import_module(MODULES[name]) if name in MODULES else getattr(self, name)

    def _rng(self, stream):
        return np.random.default_rng([self.seed, *stream.encode()])

    @cached_property
    def X(self):
        return design(self._rng("X"), self.rows, COLUMNS)

    @cached_property
    def Z(self):
        """`X` without its intercept, for the libraries that add their own."""
        return self.X[:, 1:].copy()

    @cached_property
    def score(self):
        return self.X @ self._rng("coef").normal(0, 0.3, COLUMNS)

    @cached_property
    def risk(self):
        return 1 / (1 + np.exp(-self.score))

    @cached_property
    def y(self):
        return bernoulli(self._rng("y"), self.score)

    @cached_property
    def counts(self):
        return self._rng("counts").negative_binomial(2, 1 / (1 + np.exp(self.score))).astype(float)

    @cached_property
    def Y(self):
        """A column of outcomes for each model, which also serves as the candidates of a scan."""
        return self._rng("Y").integers(0, 2, (self.rows, self.models)).astype(float)

    @cached_property
    def a(self):
        """Groups of 1,000 rows, or four groups if that is more."""
        return np.arange(self.rows) % max(self.rows // 1000, 4)

    @cached_property
    def b(self):
        return self._rng("b").integers(0, 20, self.rows)

    @cached_property
    def table(self):
        return pd.DataFrame(self.Z, columns=self.names).assign(y=self.y, a=self.a, b=self.b)

    @cached_property
    def csv(self):
        path = self.folder / f"{self.rows}.csv"
        if not path.exists():
            self.table.to_csv(path, index=False, float_format="%.4f")
        return str(path)

    @property
    def file(self):
        return str(self.folder / "saved")

    @property
    def cache(self):
        """For the command's compiled programs. It is empty at the first call."""
        return str(self.folder / f"cache-{self.rows}")

    @property
    def fit(self):
        return gj.glm(self.X, self.y, "binomial")

    @property
    def small_fit(self):
        return gj.glm("y ~ x1 + x2 + x3", self.table, "binomial")

    @cached_property
    def _coef(self):
        return self["sm"].Logit(self.y, self.X).fit(disp=0).params

    @property
    def logit(self):
        return self["sm"].Logit(self.y, self.X).fit(self._coef, disp=0)

    @cached_property
    def small_logit(self):
        return self["sm"].Logit(self.y, self.X[:, :4]).fit(disp=0)

    @property
    def glm(self):
        model = self["sm"].GLM(self.y, self.X, self["sm"].families.Binomial())
        return model.fit(self._coef, method="newton", disp=0)
