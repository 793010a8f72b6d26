"""Many searches along a line at once, in NumPy."""

from collections.abc import Callable

import numpy as np


@np.errstate(all="ignore")
def climb(
    f: Callable[[np.ndarray], np.ndarray], x: np.ndarray, step: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A local maximum of each element of `f`, and its value. It uses no derivative, so `f` may have
    kinks and steps, and be NaN in places."""
    top = np.fmax(f(x), -np.inf)
    for _ in range(200):
        left, right = np.fmax([f(x - step), f(x + step)], -np.inf)
        rises = np.maximum(left, right) > top + 1e-13
        if not (rises | (np.minimum(left, right) < top - 1e-11) & (x + step != x)).any():
            break
        x = np.where(rises, np.where(right > left, x + step, x - step), x)
        top, step = np.where(rises, np.maximum(left, right), top), step * np.where(rises, 2, 0.25)
    return x, top
