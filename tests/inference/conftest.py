import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def people():
    """Responses of every kind, with covariates, clusters, weights and frequencies."""
    rng, n = np.random.default_rng(1), 120
    x, z, g = rng.normal(size=n), rng.uniform(1, 4, n), rng.choice(["a", "b", "c"], n)
    eta = 0.5 * x + 0.4 * (g == "b") - 0.1 * z
    risk, tries = 1 / (1 + np.exp(-eta)), rng.integers(2, 9, n)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": g,
            "site": rng.integers(0, 12, n),
            "day": rng.integers(0, 9, n),
            "f": rng.integers(1, 4, n),
            "w": rng.uniform(0.5, 2, n),
            "tries": tries,
            "yes": rng.binomial(1, risk),
            "wins": rng.binomial(tries, risk),
            "count": rng.negative_binomial(2, 2 / (2 + 3 * np.exp(eta))),
            "amount": rng.gamma(4, np.exp(eta) / 4),
        }
    )
