"""`gj.glm` as scikit-learn estimators, for pipelines and searches."""

from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
    from sklearn.utils.class_weight import compute_class_weight
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        'glmjax.sklearn needs scikit-learn, from the extra `sklearn`: pip install ".[sklearn]"'
    ) from error

from glmjax.api.arguments import float64_model
from glmjax.api.glm import glm
from glmjax.api.load import result_from_json
from glmjax.core.family import Family
from glmjax.core.link import REAL, Link
from glmjax.core.model import Model
from glmjax.core.penalty import Penalty
from glmjax.errors import InputError
from glmjax.inference.finite import FiniteFit, class_coef, deviance_explained, predictor_at

__all__ = ["GLMClassifier", "GLMRegressor"]

_MATRIX = {"accept_sparse": ("csr", "csc"), "dtype": np.float64}


class _GLM(BaseEstimator):
    """What the two estimators share. They predict from `_finite`, which holds no rows."""

    link: str | Link | None
    alpha: float
    l1_ratio: float
    standardize: bool
    fit_intercept: bool
    method: str
    solver: Any
    _recipe: tuple[str | Family, str | Link | None, str]  # the family, link and method, as fitted

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        result = state.pop("_result", None)
        if result is not None:
            state["_saved"] = result._to_json()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        saved = state.pop("_saved", None)
        super().__setstate__(state)
        if saved is not None:
            self._result = result_from_json(saved, float64_model(*self._recipe), {})

    @property
    def result_(self) -> Any:
        """What `gj.glm` returned. A pickle keeps it as `gj.load` would give it: without rows."""
        check_is_fitted(self)
        if "_result" not in vars(self):
            raise AttributeError(
                "Classes that were each fitted against the rest have no one `result_`."
            )
        return self._result

    def _fit(self, X: Any, y: np.ndarray, weights: Any, family: str | Family) -> np.ndarray:
        """Fit validated data, and return the intercept followed by the coefficients."""
        self._result = glm(
            self._design(X),
            y,
            family,
            self.link,
            weights=weights,
            penalty=self._penalty(),
            solver=self.solver,
            method=self.method,
        )
        estimate = self._result._estimate
        self.n_iter_ = self._result.iterations
        self._recipe, self._extra = (family, self.link, self.method), estimate.nuisance
        if estimate.model.family.joint:
            return self._class_coef(estimate)
        self._finite = FiniteFit.of(estimate)
        return np.r_[[] if self.fit_intercept else [0.0], self._finite.coef]

    def _class_coef(self, estimate: Any) -> np.ndarray:
        if not isinstance(self, ClassifierMixin):
            raise InputError(f"The {estimate.family.name} family is for gj.glm, not a regressor.")
        return np.pad(class_coef(estimate), ((0, 0), (int(not self.fit_intercept), 0)))

    def _design(self, X: Any) -> Any:
        ones = np.ones((X.shape[0], int(self.fit_intercept)))
        if scipy.sparse.issparse(X):
            return scipy.sparse.hstack([ones, X], X.format) if self.fit_intercept else X
        names = list(getattr(self, "feature_names_in_", (f"x{j}" for j in range(X.shape[1]))))
        if self.fit_intercept:
            names.insert(0, "(Intercept)" if "Intercept" in names else "Intercept")
            X = np.hstack([ones, X])
        return pd.DataFrame(X, columns=names, copy=False)

    def _penalty(self) -> Penalty | None:
        for name, top in (("alpha", np.inf), ("l1_ratio", 1)):
            value: Any = getattr(self, name)
            if not isinstance(value, Real) or not 0 <= float(value) <= top:
                raise InputError(f"{name} is {value!r}. Give a number from 0 to {top}.")
        if not self.alpha:
            return None
        return Penalty(float(self.alpha), float(self.l1_ratio), standardize=self.standardize)

    @property
    def _model(self) -> Model:
        # Built anew, because a traced link or family cannot be pickled.
        model = float64_model(*self._recipe)
        return model.replace(family=model.family.fixed(self._extra))

    def _new_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **_MATRIX)


class GLMRegressor(RegressorMixin, _GLM):
    """A generalized linear model of a numeric response, with an optional elastic net.

    Args:
        family: A name or a `Family`, as in `gj.glm`.
        link: A name, a `Link`, or `None` for the family's default.
        alpha: The penalty's strength, as in `ElasticNet` and `PoissonRegressor`. At 0 there is no
            penalty, and `result_` has standard errors.
        l1_ratio: 0 is ridge and 1 is the lasso.
        standardize: Whether the penalty treats each column as if scaled to unit variance.
        fit_intercept: Whether to add an intercept, which is not penalised.
        method: `"ml"`, or without a penalty `"firth"` or `"jeffreys"`.
        solver: `"newton"`, `"fisher"`, `"lbfgs"` or an optax optimiser.

    Attributes:
        coef_ (np.ndarray): Shape (n_features,). Finite, even for aliased or separated data.
        intercept_ (float): Zero without `fit_intercept`.
        n_iter_ (int): The solver's passes over the rows.

    >>> model = GLMRegressor("poisson").fit([[0], [0], [1], [1]], [1, 3, 5, 7])
    >>> model.predict([[0], [1]]).round(6).tolist()
    [2.0, 6.0]
    """

    def __init__(
        self,
        family: str | Family = "gaussian",
        link: str | Link | None = None,
        *,
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        standardize: bool = False,
        fit_intercept: bool = True,
        method: str = "ml",
        solver: Any = "newton",
    ) -> None:
        self.family = family
        self.link = link
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.method = method
        self.solver = solver

    def __sklearn_tags__(self) -> Tags:
        tags, family = super().__sklearn_tags__(), self.family
        is_real = family.means == REAL if isinstance(family, Family) else family == "gaussian"
        tags.target_tags.positive_only = not is_real
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a dense or sparse `X`. `sample_weight` is `gj.glm`'s `weights`."""
        X, y = validate_data(self, X, y, y_numeric=True, **_MATRIX)
        coef = self._fit(X, y, _read_weights(sample_weight, y), self.family)
        self.intercept_, self.coef_ = float(coef[0]), coef[1:]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each row's mean."""
        X = self._new_rows(X)
        return self._finite.mean(self._model, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the family's deviance that is explained: D², or for the Gaussian R²."""
        mu = self.predict(X)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=np.float64, input_name="y"))
        check_consistent_length(mu, y)
        model, weights = self._model, _read_weights(sample_weight, y)
        if not model.family.admits(y).all():
            raise InputError(f"A {model.family.name} response must be {model.family.rule}.")
        return deviance_explained(model, y, mu, np.ones_like(y) if weights is None else weights)


class GLMClassifier(ClassifierMixin, _GLM):
    """Logistic regression, or a binomial model with any other link.

    More than two classes get a multinomial model. With another link or another
    `method`, each class is instead fitted against the rest, and their probabilities are rescaled.

    The arguments not listed here are those of `GLMRegressor`.

    Args:
        link: `"logit"`, `"probit"`, `"cloglog"`, or any other name or `Link`.
        class_weight: A dict by class, or `"balanced"` to give the classes the same total weight.

    Attributes:
        classes_ (np.ndarray): The labels, sorted. Of two, the model is of the last.
        coef_ (np.ndarray): A row for each class, or one row for two classes. Always finite.
        intercept_ (np.ndarray): One for each row of `coef_`. Zero without `fit_intercept`.
        n_iter_ (int): The solver's passes over the rows.

    >>> model = GLMClassifier().fit([[0], [0], [0], [1], [1], [1]], list("aabbba"))
    >>> model.predict([[0], [1]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        link: str | Link = "logit",
        *,
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        standardize: bool = False,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        method: str = "ml",
        solver: Any = "newton",
    ) -> None:
        self.link = link
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.method = method
        self.solver = solver

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a dense or sparse `X`. `sample_weight` is `gj.glm`'s `weights`."""
        X, y = validate_data(self, X, y, **_MATRIX)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        weights = _read_weights(sample_weight, y)
        if np.count_nonzero(np.bincount(codes, weights)) < 2:
            raise InputError("y has only one class with any weight. A classifier needs two.")
        if self.class_weight is not None:
            shares = compute_class_weight(
                self.class_weight, classes=classes, y=y, sample_weight=weights
            )
            weights = shares[codes] * (1 if weights is None else weights)
        self._binary: list[FiniteFit] = []
        if len(classes) > 2 and self.link == "logit" and self.method == "ml":
            coef = np.zeros((len(classes), X.shape[1] + 1))
            present = np.bincount(codes, weights) > 0
            coef[~present, 0] = -np.inf
            coef[present] = self._fit(X, codes, weights, "multinomial")
        else:
            rows = []
            for target in range(len(classes)) if len(classes) > 2 else [1]:
                rows.append(self._fit(X, 1.0 * (codes == target), weights, "binomial"))
                self._binary.append(self._finite)
            if len(coef := np.array(rows)) > 1:
                del self._result
        self.classes_, self.intercept_, self.coef_ = classes, coef[:, 0], coef[:, 1:]
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """How far the linear predictor is past even odds. With the logit link, the log odds.

        With more than two classes, it has a column for each.
        """
        X = self._new_rows(X)
        if not self._binary:
            return X @ self.coef_.T + self.intercept_
        even, likely = predictor_at(self._model, np.array([0.5, 0.75]))
        scores = np.transpose([own.predictor(X) - even for own in self._binary])
        return np.sign(likely - even) * (scores if len(self._binary) > 1 else scores[:, 0])

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probabilities, with a column for each of `classes_`."""
        check_is_fitted(self)
        if not self._binary:
            return scipy.special.softmax(self.decision_function(X), axis=1)
        X = self._new_rows(X)
        mu = np.transpose([own.mean(self._model, X) for own in self._binary])
        if len(self._binary) == 1:
            return np.column_stack([1 - mu, mu])
        mu += np.finfo(float).tiny
        return mu / mu.sum(axis=1, keepdims=True)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's likeliest class."""
        scores = self.decision_function(X)
        return self.classes_[1 * (scores > 0) if scores.ndim == 1 else scores.argmax(axis=1)]


def _read_weights(sample_weight: Any, y: np.ndarray) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(len(y), sample_weight)
    weights = check_array(
        sample_weight,
        ensure_2d=False,
        ensure_non_negative=True,
        dtype=np.float64,
        input_name="sample_weight",
    )
    if weights.shape != y.shape:
        raise InputError(f"sample_weight has shape {weights.shape}. Give one weight for each row.")
    if not weights.any():
        raise InputError("Every sample_weight is zero. At least one must be positive.")
    return weights
