"""Rows that are not independent: what a problem assumes of them, and what its fit finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import numpy as np

from glmjax.refusals import Refusal

if TYPE_CHECKING:
    from glmjax.core.rows import Problem
    from glmjax.core.solution import Solution


class Dependence(Protocol):
    """Random or absorbed effects, a working correlation, or matched sets, on given rows."""

    def fit(self, problem: "Problem", start: np.ndarray | None) -> "Solution":
        """With its `shared`. `problem` is that of the same rows, as if they were independent."""

    def subset(self, rows: np.ndarray) -> Self: ...


class Need(Enum):
    """What a function of a fit may rest on, and some dependence may not give."""

    MEANS = auto()  # of rows, and so residuals and effects
    MEAN_ERRORS = auto()  # of one row's predictor
    DRAWS = auto()  # of all the rows together
    LEVERAGE = auto()
    LIKELIHOOD = auto()
    SANDWICH = auto()
    CR2 = auto()


class Linear(NamedTuple):
    """Rows and residuals, whose products sum to the score of each of the `Shared.units`."""

    design: Any  # on the basis
    residuals: np.ndarray
    variances: np.ndarray | None  # for CR2, which takes the rows' products for the information


class Shared:
    """What a fit found that its rows have in common. Each default is that of independent rows."""

    title = ""  # to follow the family and link in a summary
    shift: np.ndarray | None = None  # what it adds to each fitted row's main predictor
    rank: float = 0  # the degrees of freedom that it takes from the residuals
    parameters: float = 0  # how many more an information criterion counts
    loglik: float | None = None  # unless that is a sum over the rows
    dispersion: float | None = None  # unless that is Pearson's
    variables: tuple[str, ...] = ()  # the columns that `shift_of` reads
    columns: np.ndarray | None = None  # the design less what the groups explain, beside `shift`
    deviance: float | None = None  # unless that is a sum over the rows
    null_deviance: float | None = None
    units: np.ndarray | None = None  # by row: the groups that errors and resamples must keep whole
    linear: Linear | None = None  # unless the scores are each row's own
    clustered: str | None = None  # the default `cov` with clusters, if it is not CR2
    premises: Sequence[Any] = ()  # names and arrays, on which two nested fits agree
    effects_name = ""  # of the groups' own effects, if they can alias a term or separate a row
    remedy = ""  # for separation, unless it is the model's
    marginal = False  # whether its `loglik` has effects integrated out, and its deviance has not
    df: float | None = None  # of t tests, unless they are the dispersion's
    smoothing: Any = None  # what it found of its smooths, if it has any
    has_own_df = False  # whether `df_of` gives each combination its own
    boundary = ""  # how its own parameters lie on a boundary, if they do
    trouble = ""  # why the fit failed, if that is known
    refusals: Mapping[Need, Refusal] = MappingProxyType({})

    @property
    def labels(self) -> Mapping[str, Sequence[Any]]:
        """The values that the fit saw in those of the `variables` that hold labels."""
        return {}

    def require(self, need: Need) -> None:
        if need in self.refusals:
            raise self.refusals[need].error()

    def place(self, X: Any, new: Any) -> tuple[Any, np.ndarray | None]:
        """`columns` and `shift` for the rows of a table, from their design."""
        return X, self.shift_of(new)

    def rank_outside(self, clusters: Sequence[np.ndarray]) -> float:
        """`rank`, without the effects that lie within these clusters."""
        return self.rank

    def spreads(self) -> Any:
        """The variance of each row's `shift`, at unit dispersion."""
        return 0.0

    # An average over rows also depends on the effects that were fitted with the coefficients. Its
    # `pulls` are its derivatives in those.

    def uncentred(self, coef: np.ndarray) -> "Shared":
        """With a `shift` that stands beside the design's own columns, and no others."""
        return self

    def pulls(self, slopes: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Of each group's total, from each row's derivative in its predictor."""
        return np.zeros((groups.max() + 1, 0))

    def follows(self, pulls: np.ndarray) -> Any:
        """What each gradient in the coefficients gains, as the effects follow those."""
        return 0.0

    def loadings(self, pulls: np.ndarray) -> np.ndarray | None:
        """By quantity and row: what a unit of the row's score adds by way of the effects."""
        return None

    def leaves_open(self, pulls: np.ndarray) -> np.ndarray:
        """Whether each quantity depends on effects that the fit does not determine."""
        return np.zeros(len(pulls), bool)

    def held(self, start: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, float]:
        """A penalised fit along the columns of `free` only: its parameters, and its misfit."""
        raise NotImplementedError

    def statistics(self, deviance: float) -> dict[str, float]:
        """For a summary, beside the usual ones."""
        return {}

    def shift_of(self, new: Any) -> np.ndarray | None:
        """`shift`, for each row of a table."""
        return None

    def redrawn(self, rng: np.random.Generator) -> np.ndarray:
        """If it is `marginal`: a `shift` from new effects."""
        raise NotImplementedError

    def df_of(self, gradients: np.ndarray) -> np.ndarray:
        """If it `has_own_df`: those of each row's combination of the parameters."""
        raise NotImplementedError

    def notes(self) -> Sequence[str]:
        """Paragraphs for a summary."""
        return ()


@dataclass
class Failed(Shared):
    trouble: str
