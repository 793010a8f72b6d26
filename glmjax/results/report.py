"""The summary of one fit."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from glmjax.core.model import Model
from glmjax.estimation.counts import Census
from glmjax.inference.covariance import Covariance
from glmjax.inference.terms import intercept_of
from glmjax.inference.words import listing
from glmjax.results.diagnosis import findings
from glmjax.results.labels import relabel
from glmjax.results.meanings import Role, meanings, references, unreadable
from glmjax.results.measures import COEFFICIENT, explain_parts, measure_of, measures_of
from glmjax.results.smooths import crowding
from glmjax.results.summary import Summary, number, probability, ratios
from glmjax.results.uncertainty import describe_errors

if TYPE_CHECKING:
    from glmjax.results.result import Result

_METHODS = {"ml": "", "firth": ", Firth's bias reduction", "jeffreys": ", Jeffreys penalty"}
_PROFILE_WORK = 2e9  # past this, profiling every term takes more than several seconds


def title_of(model: Model) -> str:
    family = model.family.title.replace("_", " ").replace("zero inflated", "zero-inflated")
    family = family.replace("gaussian", "Gaussian").replace(" poisson", " Poisson")
    link = f"{model.link.name} link{_METHODS[model.method]}"
    return f"{family[0].upper()}{family[1:]} model, {link}"


def describe_rows(census: Census) -> str:
    text = f"{census.rows:,} rows"
    if "freq_weights" in census.weighted_by:
        text += f" standing for {census.nobs:,.10g} observations"
    if census.trials is not None:
        text += f" with {census.trials:,.10g} trials"
    if census.dropped:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in census.dropped.items())
        text += f"; {sum(census.dropped.values()):,} dropped ({reasons})"
    return f"{text}; {_weighting(census)}"


def _weighting(census: Census) -> str:
    kinds = {"weights": "sampling" if census.sampled else "precision", "freq_weights": "frequency"}
    used = [
        f"{kind} weights" + (f" `{census.named[option]}`" if option in census.named else "")
        for option, kind in kinds.items()
        if option in census.weighted_by
    ]
    return " and ".join(used) or "unweighted"


def summarize(fit: "Result", level: float, reference: bool) -> Summary:
    estimate, covariance = fit._estimate, fit._covariance
    n, p = estimate.census.rows, estimate.width
    slow = n * p**2 * (p + 50) > _PROFILE_WORK and level not in fit._profiles
    method = "wald" if slow else fit._interval_method
    table = fit.tidy(level=level, reference=reference, method=method)
    notes = [
        *estimate.shared.notes(),
        _fit_statistics(fit),
        crowding(estimate),
        conventions(fit, method, fit._interval_method),
        describe_errors(covariance),
    ]
    letter, df = "z" if np.isinf(covariance.df) else "t", fit.df if covariance.has_own_df else None
    return assemble(fit, table, level, letter, df, notes, [*findings(estimate), covariance.finding])


def assemble(
    fit: "Result",
    table: pd.DataFrame,
    level: float,
    letter: str,
    df: pd.Series | None,
    notes: list[str],
    last: Sequence[str | None],
) -> Summary:
    """From a tidy table of the fit's terms, whose statistic has the `letter`."""
    estimate, data, measure = fit._estimate, fit._estimate.data, measure_of(fit._estimate)
    heading = [data.encoder.formula] if data.encoder.formula else []
    heading += [f"Success: {data.response} = {data.success}"] if data.success else []
    heading += [describe_rows(estimate.census)]

    is_reference = table["measure"] == "reference"
    columns = {"Estimate": np.where(is_reference, "ref", table["estimate"].map(number)).tolist()}
    if table["se"].notna().any():
        columns["SE"] = [number(value, 3) for value in table["se"]]
    if table["statistic"].notna().any():
        columns[letter] = ["" if np.isnan(z) else f"{z:.2f}" for z in table["statistic"]]
        if df is not None:
            own = iter(df)
            columns["df"] = ["" if absent else number(next(own), 3) for absent in is_reference]
        columns["p"] = [probability(value) for value in table["p_value"]]
    rows = table[["estimate", "lower", "upper"]].to_numpy(copy=True)
    if is_ratio := all(own.is_ratio for own in measures_of(estimate) or [measure]):
        rows[table.index.isin(unreadable(estimate))] = np.nan
    with np.errstate(over="ignore"):
        cells = [ratios(np.exp(r)) if is_ratio else [number(v, 3) for v in r] for r in rows]
    values, lower, upper = ([row[k] for row in cells] for k in range(3))
    if is_ratio:
        columns[measure.effect.capitalize() if measure.is_ratio else "exp(Estimate)"] = values
    columns |= {f"Lower {100 * level:g}%": lower, f"Upper {100 * level:g}%": upper}

    notes = [*notes, _caveats(fit)]
    levels = [*{level.description: 0 for level in references(estimate)}]
    if levels and not is_reference.any():
        notes.append(f"Reference levels: {listing(levels, 12)}.")
    notes = list(filter(None, [*notes, *last]))
    title = ", ".join(filter(None, [title_of(estimate.model), estimate.shared.title]))
    labels = relabel(table.index, estimate.encoder)
    return Summary(title, heading, labels, columns, notes, fit._further_tables())


def describe_evidence(covariances: Sequence[Covariance]) -> list[str]:
    """How the errors of one fit were found, or those of the fits to several imputations."""
    errors, count = describe_errors(covariances[0]), len(covariances)
    if count == 1:
        return [errors]
    pooled = f"Pooled over {count} imputations by Rubin's rules, with Barnard and Rubin's df."
    return [pooled, re.sub(r", with t on .*? df", "", errors)]


def _fit_statistics(fit: "Result") -> str:
    df = round(fit.df_resid, 1) if fit._estimate.shared.smoothing else fit.df_resid
    parts = [f"Deviance {number(fit.deviance, 5)} on {df:,.10g} df"]
    if not np.isnan(fit.null_deviance):
        parts[0] += f" (null {number(fit.null_deviance, 5)})"
    parts *= not fit._estimate.shared.marginal  # whose deviance takes the effects for known
    numbers = {"theta": fit.theta, "log-likelihood": fit.loglik, "AIC": fit.aic, "BIC": fit.bic}
    if fit._estimate.census.sampled:  # these grow with the weights, and compare nothing
        numbers = {"theta": fit.theta}
    if fit.family.estimates_dispersion:
        numbers = {"dispersion": fit.dispersion, **numbers}
    numbers |= fit._estimate.shared.statistics(fit.deviance)
    for part, (value, se) in fit._constants.items() if fit.family.words.scales else ():
        parts.append(f"{part} {number(value, 5)}" + f" (SE {number(se, 3)})" * bool(se > 0))
    shown = {name: value for name, value in numbers.items() if value is not None}
    parts += [f"{name} {number(value, 5)}" for name, value in shown.items() if not np.isnan(value)]
    return (text := ", ".join(parts))[0].upper() + text[1:] + "."


def conventions(fit: "Result", method: str, default: str) -> str:
    measure, sentences = measure_of(fit._estimate), []
    if fit._estimate.family.joint:
        sentences.append(explain_parts(fit._estimate))
        if all(own.is_ratio for own in measures_of(fit._estimate)):
            sentences.append("Intervals are for exp(Estimate).")
    if measure != COEFFICIENT:
        subject = "Intervals are for the" if measure.is_ratio else "Each estimate is a"
        sentence = f"{subject} {measure.effect}"
        if intercept_of(fit._estimate):
            sentence += f"; the intercept's row gives the baseline {measure.quantity}"
        sentences.append(sentence + ".")
    if method != default:
        sentences.append(
            "Any tests and intervals shown are Wald's. The profile likelihood's take a while; "
            "tidy() has them."
        )
    elif method == "profile":
        subject = "They" if measure.is_ratio else "Intervals"
        penalised = "" if fit._estimate.model.method == "ml" else "penalised "
        sentences.append(f"{subject} are {penalised}profile-likelihood intervals, not Wald's.")
        if not np.array_equal(fit.statistic, fit._statistics("wald"), equal_nan=True):
            sentences.append(f"Tests are {penalised}likelihood-ratio tests, as signed roots.")
    return " ".join(sentences)


def _caveats(fit: "Result") -> str:
    """The rows that are not the overall effects that their column's heading suggests."""
    measure, by_name = measure_of(fit._estimate), defaultdict(list)
    if measure == COEFFICIENT:
        return ""
    labels = relabel(fit.terms, fit._estimate.encoder)
    for term, meaning in zip(labels, meanings(fit._estimate), strict=True):
        if meaning.role == Role.PART:
            by_name["no meaning alone"].append(term)
        elif meaning.conditions or meaning.role == Role.INTERACTION:
            by_name[measure.name(meaning)].append(term)
    if not by_name:
        return ""
    parts = listing([f"{listing(terms, 3)} ({name})" for name, terms in by_name.items()])
    return f"Not overall {measure.effect}s: {parts}. For those, use `contrast` or `slope`."
