"""What was unusual about a fit, in sentences that say what to do about it."""

import warnings
from typing import Any

import numpy as np

from glmjax.core.solution import Failure
from glmjax.core.status import Status
from glmjax.data.joint import Part
from glmjax.errors import ConvergenceError, FitWarning, InputError
from glmjax.estimation.estimate import Estimate
from glmjax.inference.remedies import for_separation, safe_link
from glmjax.inference.words import listing, marked_rows


def findings(estimate: Estimate) -> list[str]:
    """One paragraph for each way in which the fit is not an ordinary one."""
    terms = np.array(estimate.data.encoder.terms)
    notes = []
    if estimate.diverging.any():
        coef = estimate.coef
        limits = [f"{t} goes to {c:+}" for t, c in zip(terms, coef, strict=True) if np.isinf(c)]
        loose = terms[estimate.diverging & np.isnan(coef)].tolist()
        limits += [f"the data do not determine {listing(loose)}"] if loose else []
        rest = "" if estimate.diverging.all() else " The other terms have their limiting values."
        notes.append(_runaway(estimate, f"no finite maximum exists: {listing(limits, 12)}.{rest}"))
    elif estimate.separation.size:
        notes.append(
            f"Separation: {estimate.shared.effects_name} fit {marked_rows(estimate.separation)} "
            "perfectly. Those are set aside, and the estimates are finite."
        )
    if estimate.on_boundary.size:
        ends = [f"{end:g}" for end in estimate.on_boundary.means]
        notes.append(
            f"Boundary: the fitted mean is exactly {' or '.join(ends)} in "
            f"{marked_rows(estimate.on_boundary)}. The estimates are the true constrained "
            "maximum. Standard errors do not exist there; use the profile intervals or the "
            "bootstrap. Even a few such rows can move the estimates far, so compare them with "
            f"`contrast` under the {safe_link(estimate.model.family)} link."
        )
    if len(estimate.nuisance) and np.isinf(estimate.theta or 0):
        notes.append(
            "Boundary: theta is infinite, because the counts vary no more than Poisson counts. "
            "This is the Poisson fit."
        )
    notes += filter(None, [estimate.shared.boundary])
    if estimate.aliased.any():
        aliased = terms[estimate.aliased].tolist()
        others = listing([*filter(None, ["earlier terms", estimate.shared.effects_name])])
        one = len(aliased) == 1
        verb = (
            f"is a combination of {others} and was"
            if one
            else f"are combinations of {others} and were"
        )
        notes.append(f"Aliased: {listing(aliased, 12)} {verb} left out.")
    return notes


def _runaway(estimate: Estimate, consequence: str) -> str:
    rows = marked_rows(estimate.separation) if estimate.separation.size else "some rows"
    if not estimate.family.joint:
        remedy = (
            f"For finite estimates, {estimate.shared.remedy or for_separation(estimate.model)}."
        )
        return f"Separation: the model fits {rows} perfectly, so {consequence} {remedy}"
    if estimate.status == Status.SEPARATED:
        remedy = "Merge rare classes or levels, or drop those terms."
        return (
            f"Separation: in {rows} an outcome is certain or impossible, so {consequence} {remedy}"
        )
    causes = listing(
        list(filter(None, (_limit(estimate, part) for part in estimate.encoder.parts[1:])))
    )
    return f"Boundary: {causes}, so {consequence}"


def _limit(estimate: Estimate, part: Part) -> str:
    """What it means that a further predictor's coefficients are not finite, if they are not."""
    coef = estimate.coef[part.slots]
    if not estimate.diverging[part.slots].any():
        return ""
    limits = estimate.family.words.limits
    sign = int(np.sign(np.nan_to_num(coef[0]))) if len(coef) == 1 else 0
    plain = f"{part.name} reaches an end of its range" + " in some rows" * (len(coef) > 1)
    return limits.get((part.name, sign)) or limits.get((part.name, 0), plain)


def failure(estimate: Estimate) -> str:
    """Why there is no estimate."""
    model, safe = estimate.model, safe_link(estimate.model.family)
    if estimate.shared.trouble:
        return estimate.shared.trouble
    if estimate.solution.failure == Failure.INFEASIBLE:
        return (
            f"No coefficients give every row a mean that the {model.family.name} family allows "
            f"under the {model.link.name} link. Add an intercept, check the offset, or use the "
            f"{safe} link."
        )
    if model.family.joint:
        return (
            f"The fit did not converge in {estimate.solution.sweeps} passes over the data. The "
            "likelihood may have no maximum, as when a spread shrinks to zero around a few rows, "
            "or the data may not tell the parameters apart. Use fewer terms."
        )
    if model.method != "ml" and model.bounded:
        reason = "its objective is unbounded" if model.method == "jeffreys" else "it ends"
        return (
            f"method={model.method!r} has no interior solution with the {model.link.name} link on "
            f"these data: {reason} at the boundary, where a fitted mean reaches its limit. Use "
            f'method="ml", which handles the boundary, or the {safe} link, which has no limits.'
        )
    return (
        f"The fit did not converge in {estimate.solution.sweeps} passes over the data. The "
        f"likelihood may have no maximum with the {model.link.name} link, as when responses lie "
        "beyond the means that the link can give. Use fewer terms"
        + ("." if model.link.name == safe else f", or the {safe} link.")
    )


def announce(fitted: Estimate) -> Estimate:
    """Raise if the fit failed, and warn, once, if it is unusual."""
    if fitted.status == Status.NOT_CONVERGED:
        raise ConvergenceError(failure(fitted))
    if fitted.df_resid < 0 and not fitted.model.family.joint:
        raise InputError(
            f"The frequency weights sum to {fitted.nobs:g}, fewer observations than the "
            f"{fitted.rank} coefficients. Pass precisions or shares as `weights=`."
        )
    if fitted.status != Status.CONVERGED or fitted.separation.size:
        warnings.warn(" ".join(findings(fitted)), FitWarning, stacklevel=3)
    return fitted


def require_penalized(fitted: Any) -> Any:
    """Raise if a penalised or bounded fit failed."""
    if fitted.solution.failure:
        raise ConvergenceError(
            f"The fit did not converge at lambda {fitted.penalty.penalty.strength:g}. Terms "
            "without a penalty may separate the response, or bounds may leave no mean that the "
            "link allows. Penalise every term, use a larger lambda, or widen the bounds."
        )
    return fitted
