import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def table():
    """24 groups `g` within 8 `a`, crossed with 6 `h`."""
    rng, g = np.random.default_rng(0), np.arange(240) // 10
    x, h = rng.normal(size=240), rng.integers(0, 6, 240)
    eta = 0.3 + rng.normal(0, 0.8, 24)[g] + rng.normal(0.5, 0.3, 24)[g] * x
    return pd.DataFrame(
        {"g": g, "a": g // 3, "h": h, "x": x, "f": rng.choice(list("abc"), 240)}
        | {"w": rng.integers(1, 4, 240), "y": eta + rng.normal(0, 0.5, 6)[h] + rng.normal(size=240)}
        | {"count": rng.poisson(np.exp(0.3 * x + rng.normal(0, 1, 24)[g]))}
    )
