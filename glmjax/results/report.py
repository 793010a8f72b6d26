"""The summary of one fit."""

from typing import TYPE_CHECKING

import numpy as np

from glmjax.core.model import Model
from glmjax.data import Dataset
from glmjax.results.diagnosis import findings
from glmjax.results.measures import measure_of
from glmjax.results.summary import Summary, number, probability

if TYPE_CHECKING:
    from glmjax.results.result import Result

_METHODS = {"ml": "", "firth": ", Firth's bias reduction", "jeffreys": ", Jeffreys penalty"}


def title_of(model: Model) -> str:
    family = model.family.name.replace("_", " ").replace("gaussian", "Gaussian")
    power = f" (power {model.family.power:g})" if model.family.name == "tweedie" else ""  # type: ignore[attr-defined]
    return f"{family[0].upper()}{family[1:]}{power} model, {model.link.name} link{_METHODS[model.method]}"


def describe_rows(data: Dataset, nobs: float) -> str:
    text = f"{len(data.y):,} rows"
    if data.freq_weights is not None:
        text += f" standing for {nobs:,.10g} observations"
    if data.trials is not None:
        text += f" with {(data.trials * (1 if data.freq_weights is None else data.freq_weights)).sum():,.10g} trials"
    if data.dropped:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in data.dropped.items())
        text += f"; {sum(data.dropped.values()):,} dropped ({reasons})"
    return text


def summarize(fit: "Result", level: float) -> Summary:
    estimate, data = fit._estimate, fit._estimate.data
    measure = measure_of(estimate)
    table = fit.tidy(exponentiate=measure.is_ratio, level=level)
    heading = [data.encoder.formula] if data.encoder.formula else []
    heading += [f"Success: {data.response} = {data.success}"] if data.success else []
    heading += [describe_rows(data, fit.nobs)]

    columns = {"Estimate": [number(value) for value in fit.coef]}
    if fit.se.notna().any():
        letter = "z" if np.isinf(fit._covariance.df) else "t"
        columns["SE"] = [number(value, 3) for value in fit.se]
        columns[letter] = ["" if np.isnan(value) else f"{value:.2f}" for value in fit.statistic]
        columns["p"] = [probability(value) for value in fit.p_value]
    if measure.is_ratio:
        columns[measure.effect.capitalize()] = [number(value, 3) for value in table["estimate"]]
    for side in ("lower", "upper"):
        columns[f"{side.capitalize()} {100 * level:g}%"] = [number(v, 3) for v in table[side]]

    notes = [_fit_statistics(fit), _conventions(fit), *findings(estimate)]
    return Summary(title_of(estimate.model), heading, fit.terms, columns, list(filter(None, notes)))


def _fit_statistics(fit: "Result") -> str:
    parts = [f"Deviance {number(fit.deviance, 5)} on {fit.df_resid:,.10g} df"]
    if not np.isnan(fit.null_deviance):
        parts[0] += f" (null {number(fit.null_deviance, 5)})"
    numbers = {"theta": fit.theta, "log-likelihood": fit.loglik, "AIC": fit.aic, "BIC": fit.bic}
    if fit.family.estimates_dispersion:
        numbers = {"dispersion": fit.dispersion, **numbers}
    shown = {name: value for name, value in numbers.items() if value is not None}
    parts += [f"{name} {number(value, 5)}" for name, value in shown.items() if not np.isnan(value)]
    return ", ".join(parts) + "."


def _conventions(fit: "Result") -> str:
    measure, sentences = measure_of(fit._estimate), []
    if measure.effect != "coefficient":
        subject = "Intervals are for the" if measure.is_ratio else "Each estimate is a"
        sentence = f"{subject} {measure.effect}"
        if "Intercept" in fit.terms:
            sentence += f"; the intercept's row gives the {measure.baseline}"
        sentences.append(sentence + ".")
    if fit._interval_method == "profile":
        penalised = "" if fit._estimate.model.method == "ml" else "penalised "
        sentences.append(f"They are {penalised}profile-likelihood intervals, not Wald's.")
        sentences[-1] = (
            sentences[-1] if measure.is_ratio else sentences[-1].replace("They", "Intervals", 1)
        )
    if fit._covariance.information != "expected":
        sentences.append(f"Standard errors use the {fit._covariance.information} information.")
    return " ".join(sentences)
