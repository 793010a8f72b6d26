"""The result of one significance test."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from glmjax.results.summary import number


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """A test, with the quantities that it is about if there are any."""

    name: str
    """Which test this is."""
    df: float
    """Its degrees of freedom."""
    statistic: float
    """The test statistic."""
    p_value: float
    """The chance of so large a statistic if the null hypothesis is true."""
    df_denominator: float = np.inf
    """Of the F distribution that gave the p-value. Infinite if a chi-square did."""
    estimate: pd.Series | None = None
    """The quantities tested."""
    se: pd.Series | None = None
    """Their standard errors."""

    def __repr__(self) -> str:
        df = f"{round(self.df, 1):,.10g}"
        p = "< 0.001" if self.p_value < 0.001 else f"= {self.p_value:.3f}"
        lines = [f"{self.name}: {number(self.statistic)} on {df} df, p {p}"]
        if self.df_denominator < np.inf:
            lines[0] += f" (from F on {df} and {round(self.df_denominator, 1):,.10g} df)"
        for label, value in ({} if self.estimate is None else self.estimate).items():
            error = "" if self.se is None else f" (SE {number(self.se[label], 3)})"
            lines.append(f"  {label} = {number(value)}{error}")
        return "\n".join(lines)
