"""The body of a version 1 file, brought up to version 2."""

from typing import Any


def upgrade(body: dict[str, Any]) -> dict[str, Any]:
    facts, census, columns = body["facts"], body["facts"]["census"], body["columns"]

    def marked(own: dict[str, Any]) -> dict[str, Any]:
        return {"count": own["size"], "labels": own["first"], "means": own["means"]}

    fit = {
        "rows": {
            "count": census["rows"],
            "observations": census["nobs"],
            "trials": census["trials"],
            "dropped": census["dropped"],
            "weightings": census["weighted_by"],
            "weight_columns": columns,
            "single_outcomes": False,
            "fractional_weights": False,
            "total_weight": 0.0,
        },
        "separated_rows": marked(facts["separation"]),
        "boundary_rows": marked(facts["on_boundary"]),
        "statistics": {
            "status": facts["status"],
            "deviance": facts["deviance"],
            "null_deviance": facts["null_deviance"],
            "log_likelihood": facts["loglik"],
            "dispersion": facts["dispersion"],
            "dispersion_df": facts["df_dispersion"],
            "zero_or_one": facts["yes_or_no"],
            "intercept_column": facts["constant_column"],
            "largest_predictor": facts["reach"],
            "profile_by_default": facts["profilable"],
        },
        "solution": _solution(body["solution"]),
    }
    if "penalty" in body:
        fit["penalty"] = body["penalty"]
    else:
        fit["errors"] = _errors(body["errors"])
        fit["profile"] = {"limits": body["profiles"], "statistics": "wald"}
    return {key: body[key] for key in ("model", "response", "encoder", "columns")} | fit


def _solution(old: dict[str, Any]) -> dict[str, Any]:
    new = {"parameters": old["params"], "covariance": old["covariance"], "passes": old["sweeps"]}
    if "basis" not in old:
        return new
    names = {"in_use": "kept", "aliased": "aliased", "not_finite": "diverging", "signs": "signs"}
    names |= {"null_space": "null", "recession": "direction"}
    return new | {"basis": old["basis"], "diagnosis": {key: old[names[key]] for key in names}}


def _errors(old: dict[str, Any]) -> dict[str, Any]:
    return {
        "information": old["information"],
        "kind": old["kind"],
        "reason": None,
        "variance_df": None,
        "clusters": old["n_clusters"],
        "least_variance": old["negligible"],
        "theta_error": old["theta_se"],
        "inverse_information": old.get("bread"),
        "robust_covariance": old.get("on_basis"),
    }
