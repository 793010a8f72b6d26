"""Rows that are not independent: what a problem assumes of them, and what its fit finds."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

if TYPE_CHECKING:
    from glmjax.core.rows import Problem
    from glmjax.core.solution import Solution


class Dependence(Protocol):
    """Random or absorbed effects, a working correlation, or matched sets, on given rows."""

    def fit(self, problem: "Problem", start: np.ndarray | None) -> "Solution":
        """With its `shared`. `problem` is that of the same rows, as if they were independent."""

    def subset(self, rows: np.ndarray) -> Self: ...


class Shared:
    """What a fit found that its rows have in common. Each default is that of independent rows."""

    title = ""  # to follow the family and link in a summary
    shift: np.ndarray | None = None  # what it adds to each fitted row's main predictor
    rank: float = 0  # the degrees of freedom that it takes from the residuals
    parameters: float = 0  # how many more an information criterion counts
    loglik: float | None = None  # unless that is a sum over the rows
    dispersion: float | None = None  # unless that is Pearson's
    variables: tuple[str, ...] = ()  # the columns that `shift_of` reads

    def shift_of(self, new: Any) -> np.ndarray | None:
        """`shift`, for each row of a table."""
        return None

    def df_of(self, gradients: np.ndarray) -> np.ndarray | None:
        """The degrees of freedom of each row's combination of the parameters, if they differ."""
        return None

    def notes(self) -> Sequence[str]:
        """Paragraphs for a summary."""
        return ()
