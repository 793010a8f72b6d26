"""The methods of a result that test terms and functions of the coefficients."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from glmjax.inference import anova, equations, functions, wald
from glmjax.inference.significance import Outcome, procedure
from glmjax.results.base import Base
from glmjax.results.labels import labels_of
from glmjax.results.verdict import Verdict


class Hypotheses(Base):
    def anova(self, type: int = 2, test: str | None = None) -> pd.DataFrame:
        """A test of each term: `df`, `statistic` and `p_value`.

        Args:
            type: 1 adds the terms in order. 2 tests each after all that do not contain it. 3 tests
                each after all the others, in the formula's own coding.
            test: `"lr"`, `"wald"`, `"score"` or `"f"`. The default is the likelihood ratio,
                penalised as the fit is, or Wald's with robust errors. It is an F test if a
                dispersion is estimated or the errors are CR2, which add a `df_denominator`.
        """
        chosen = procedure(self._covariance, test)
        rows = anova.anova(chosen, type)
        table = pd.DataFrame(list(rows.values()), list(rows), list(Outcome._fields))
        if not (self._covariance.has_own_df and (chosen.as_f or self._covariance.robust)):
            del table["df_denominator"]
        return table.rename_axis(index="term", columns=chosen.name)

    def hypothesis(self, constraints: Any, rhs: Any = None, *, test: str | None = None) -> Verdict:
        """Wald's test of linear constraints together, as a chi-square (`"wald"`) or an F (`"f"`).

        Give equations, as in `"a - b = 0, c = 1"`. Or give `L` and `rhs` for `L @ coef = rhs`,
        where a row of `L` holds a number for each term or is a dict by term. A term is spelt as in
        `terms` or as in the summary. The default is F if a dispersion is estimated or the errors
        are CR2.
        """
        chosen = procedure(self._covariance, test, wald_only=True)
        L, rhs = equations.read(constraints, rhs, labels_of(self._estimate.encoder))
        outcome, values, errors = functions.hypothesis(chosen, L, rhs)
        labels = [equations.spell(row, self.terms) for row in L]
        return Verdict(chosen.name, *outcome, pd.Series(values, labels), pd.Series(errors, labels))

    def delta(self, f: Callable[[Any], Any], level: float = 0.95, null: Any = None) -> pd.DataFrame:
        """The delta method for a JAX function of the coefficients, such as `b[1] / b[2]`.

        `f` may look them up by position or by name, and may give a number, a vector or a dict of
        numbers. The columns are `estimate`, `se`, `lower` and `upper`. With `null`, the value to
        test against, there is a `p_value` too. That is one number, or is shaped as `f`'s result.
        """
        labels, values, gradients = functions.delta(self._estimate, f)
        errors, df = self._covariance.errors(gradients), self._covariance.df_of(gradients)
        lower, upper = wald.interval(values, errors, level, df)
        table = {"estimate": values, "se": errors, "lower": lower, "upper": upper}
        if null is not None:
            gaps = values - functions.read_null(null, labels, len(values))
            table["p_value"] = wald.p_value(wald.statistic(gaps, errors), df)
        return pd.DataFrame(table, labels)
