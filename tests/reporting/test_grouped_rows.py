"""Each function of a fit, for rows that are not independent."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmjax as gj
from tests.cases import read

VISITS = read("epil").assign(noise=lambda table: np.sin(table.index))
KINDS = {
    "absorbed": (VISITS, "y ~ C(period) + noise", "poisson", {"absorb": "subject"}),
    "gee": (
        VISITS,
        "y ~ C(period) + log(base)",
        "poisson",
        {"cluster": "subject", "correlation": "ar1", "time": "period"},
    ),
    "matched": (
        read("infert"),
        "case ~ C(induced) + spontaneous",
        "binomial",
        {"strata": "stratum"},
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_function_follows_the_fit(kind):
    *model, options = KINDS[kind]
    fit = gj.glm(model[1], model[0], model[2], **options).with_cov("HC1", options.get("cluster"))
    term, name = fit.anova().index[0], fit.anova().index[0][2:-1]
    coef, se = (own.filter(like=term) for own in (fit.coef, fit.se))
    pooled = gj.pool([fit, fit.update()])
    for own in (fit, pooled):
        for average in ("rows", "grid"):
            got = own.means(name, scale="link", average=average).versus()
            assert_allclose(got[["estimate", "se"]].T, [coef, se], 1e-6)
        assert f"{np.exp(coef.iloc[0]):.2f} (" in str(gj.table(own, True, digits=2))
    wald = fit.anova(test="wald").loc[term]
    assert_allclose(pooled.anova()["statistic"][term], wald["statistic"] / wald["df"], 1e-6)
    smaller = fit.update(f". ~ . - {term}")
    assert_allclose(
        gj.compare([smaller, fit], test="wald")["statistic"].iloc[1], wald["statistic"], 1e-6
    )
    assert fit.model_matrix().columns.tolist() == list(fit.terms)
    assert_allclose(fit.model_matrix(), fit.model_matrix(model[0]).loc[fit.model_matrix().index])
