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
SCRIPTS = {
    "glmjax": "import glmjax as gj; fit = gj.glm(formula, data, 'binomial');"
    "print(fit); b = fit.coef",
    "statsmodels": "import statsmodels.api as sm, statsmodels.formula.api as smf;"
    "fit = smf.glm(formula, data, family=sm.families.Binomial()).fit();"
    "print(fit.summary()); b = fit.params",
}


@workload("a new process reads a small CSV and prints a summary", target=1 / 1.5)
def cold(rng, scale):
    return {}


for name, script in SCRIPTS.items():

    @cold(name)
    def _(d, script=script):
        read = f"import pandas as pd; formula, data = {FORMULA!r}, pd.read_csv({str(BIRTHS)!r})"
        command = [sys.executable, "-c", f"{read}; {script}; print(b['smoke'])"]
        return lambda: float(subprocess.check_output(command).split()[-1])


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
