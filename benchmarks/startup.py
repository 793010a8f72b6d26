"""What users of small data feel: a new process, and trying one formula after another."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import workload

BIRTHS = Path(__file__).parents[1] / "tests/reference/data/birthwt.csv"
FORMULA = "low ~ age + lwt + C(race) + smoke"
READ = (
    f"import numpy as np, pandas as pd; formula, data = {FORMULA!r}, pd.read_csv({str(BIRTHS)!r})"
)
SCRIPTS = {
    "glmjax": """
import glmjax as gj
fit = gj.glm(formula, data, 'binomial')
print(fit)
b = fit.coef
""",
    "statsmodels": """
import statsmodels.api as sm, statsmodels.formula.api as smf
fit = smf.glm(formula, data, family=sm.families.Binomial()).fit()
print(fit.summary())
b = fit.params
""",
}
ANALYSES = {
    "glmjax": """
crude = gj.glm('low ~ smoke', data, 'binomial')
visits = gj.glm('ftv ~ age + smoke', data, 'poisson')
weight = gj.glm('bwt ~ age + lwt + smoke', data, cov='HC3')
print(visits, weight, gj.compare(crude, fit), fit.anova(), fit.slope('age'))
print(fit.contrast('smoke', 0, 1), fit.predict_interval(data), fit.bootstrap(1000).conf_int())
""",
    "statsmodels": """
from scipy import stats
crude = smf.glm('low ~ smoke', data, family=sm.families.Binomial()).fit()
visits = smf.glm('ftv ~ age + smoke', data, family=sm.families.Poisson()).fit()
weight = smf.ols('bwt ~ age + lwt + smoke', data).fit(cov_type='HC3')
print(visits.summary(), weight.summary(), stats.chi2.sf(crude.deviance - fit.deviance, 4))
print(fit.wald_test_terms(scalar=True), fit.get_margeff(dummy=True).summary())
print(fit.get_prediction(data).summary_frame())
X, y = fit.model.exog, fit.model.endog
draws = np.random.default_rng(0).integers(189, size=(1000, 189))
print(np.quantile([sm.Logit(y[i], X[i]).fit(disp=0).params for i in draws], [0.025, 0.975], axis=0))
""",
}


@workload("a new process reads a small CSV and prints a summary", target=(1, None))
def script(rng, scale):
    return {}


@workload("the same, with three more fits, tests, effects and a bootstrap", target=(1.25, None))
def analysis(rng, scale):
    return {}


def in_a_process(*parts):
    command = [sys.executable, "-W", "ignore", "-c", "\n".join([READ, *parts, "print(b['smoke'])"])]
    return lambda _: lambda: float(subprocess.check_output(command).split()[-1])


for name in SCRIPTS:
    script(name)(in_a_process(SCRIPTS[name]))
    analysis(name)(in_a_process(SCRIPTS[name], ANALYSES[name]))


def exploring(seed):
    """Thirty formulas and row subsets in one new process: seconds, and compilations."""
    import jax

    import glmjax as gj

    rng, compilations = np.random.default_rng(seed), []
    table = pd.DataFrame(rng.standard_normal((5000, 14))).add_prefix("x")
    table = table.assign(site=rng.choice(list("abcde"), 5000), arm=rng.choice(list("uvw"), 5000))
    terms = [*table, "site:x0", "arm:x1", "I(x2**2)"]
    table["y"] = rng.random(5000) < 1 / (1 + np.exp(-table.x0 - table.x1 / 2))
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compilations.append(event.endswith("backend_compile_duration"))
    )
    began = time.perf_counter()
    for _ in range(30):
        chosen = rng.choice(terms, rng.integers(1, len(terms)), replace=False)
        rows = table.sample(rng.integers(300, 5000), random_state=rng)
        str(gj.glm(f"y ~ {' + '.join(chosen)}", rows, "binomial"))
    seconds = time.perf_counter() - began
    return [f"{seconds:.2f} s and {sum(compilations)} compilations (aim: 2 s and 4)"]
