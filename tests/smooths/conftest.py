import numpy as np
import pandas as pd
import pytest


def simulated(n, seed=1):
    rng = np.random.default_rng(seed)
    x, z, w, site = rng.random(n), rng.random(n), rng.normal(size=n), rng.integers(20, size=n)
    eta = np.sin(6 * x) + z / 2 + 0.3 * w + rng.normal(0, 0.4, 20)[site]
    y, count = rng.normal(eta, 0.5), rng.poisson(np.exp(eta))
    return pd.DataFrame(
        {"x": x, "z": z, "w": w, "site": site, "g": rng.choice(list("abc"), n), "y": y}
        | {"count": count, "yes": 1 * (rng.logistic(size=n) < 2 * eta), "size": np.exp(y / 2)}
        | {"grade": np.digitize(y, [-0.3, 0.7]), "some": count * (rng.random(n) < 0.3 + 0.6 * z)}
    )


@pytest.fixture(scope="session")
def rows():
    return simulated(400)
