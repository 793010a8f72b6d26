"""One table for every test of saving."""

import numpy as np
import pandas as pd

_rng, _n = np.random.default_rng(0), 60
_x = _rng.uniform(1, 5, _n)
TABLE = pd.DataFrame(
    {
        "x": _x,
        "z": _rng.normal(size=_n),
        "g": np.resize(["b", "a", "ü"], _n),
        "k": np.resize([3, 10, 7, 1], _n),
        "t": _rng.uniform(0.5, 2, _n),
        "day": pd.to_datetime(np.resize(["2024-01-01", "2024-03-01"], _n)),
        "y": _rng.normal(_x),
        "count": _rng.poisson(_x * _rng.gamma(2, 0.5, _n)),
        "won": _rng.binomial(1, _x / 6),
    }
)
NEW = TABLE.iloc[[5, 0, 31, 7]].assign(z=[0.3, np.nan, -1, 2])
