"""The arguments of `gj.glm` that say how rows hang together, and which of them combine."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from glmjax.data.survey import Survey
from glmjax.errors import InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference.covariance import check_series
from glmjax.inference.patterns import NeweyWest


class Groups(NamedTuple):
    survey: Survey | None
    time: Any
    lags: int | None
    cov: str | None

    @classmethod
    def of(cls, call: Mapping[str, Any]) -> "Groups":
        """From all the arguments, which are checked against each other."""
        groups = cls(*(call[name] for name in cls._fields))
        check_series(groups.cov, groups.time is not None, groups.lags)
        if groups.survey is not None:
            if not isinstance(groups.survey, Survey):
                raise InputError('Give `survey` as a gj.Survey, such as gj.Survey(weights="w").')
            reason = "A gj.Survey holds the weights and clusters, and sets the errors"
            _exclude(call, "survey", reason, "weights", "freq_weights", "cluster", "cov")
            _exclude(call, "survey", "Its errors need a plain maximum", "penalty", "bounds")
        return groups

    @property
    def needs_all_rows(self) -> bool:
        """At once, and not in batches."""
        return self.survey is not None or self.cov == "HAC"

    def reading(self) -> dict[str, Any]:
        """For `from_formula` and `from_arrays`."""
        given = {"survey": self.survey, "keys": {} if self.time is None else {"time": self.time}}
        return {name: own for name, own in given.items() if own}

    def series(self, fitted: Estimate) -> NeweyWest | None:
        time = fitted.data.keys.get("time")
        return NeweyWest.of(fitted, time, self.lags) if self.cov == "HAC" else None


def _exclude(call: Mapping[str, Any], name: str, reason: str, *others: str) -> None:
    for other in others:
        if call[other] is not None:
            raise InputError(f"{reason}, so `{name}` takes no `{other}`. Leave one out.")
