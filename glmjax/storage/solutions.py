"""A solution to and from JSON, without its flags for each row."""

from collections.abc import Mapping
from typing import Any

from glmjax.core.basis import Basis
from glmjax.core.solution import Solution
from glmjax.interchange.arrays import array_from_json, array_to_json

# The careful fit's arrays, and how many of their axes run over the coefficients.
_DIAGNOSIS = {"kept": 1, "aliased": 1, "diverging": 1, "signs": 1, "null": 2, "direction": 1}
_BASIS = {"constant": 1, "centre": 1, "rotation": 2}


def solution_to_json(solution: Solution) -> dict[str, Any]:
    data = {
        "params": array_to_json(solution.params),
        "covariance": array_to_json(solution.covariance, symmetric=True),
        "sweeps": int(solution.sweeps),
    }
    if solution.basis is not None:
        data["basis"] = {name: array_to_json(getattr(solution.basis, name)) for name in _BASIS}
        data |= {name: array_to_json(getattr(solution, name)) for name in _DIAGNOSIS}
    return data


def solution_from_json(data: Mapping[str, Any], width: int, nuisance: int) -> Solution:
    """For `width` coefficients, and the family's `nuisance` parameters."""

    def arrays(source: Mapping[str, Any], axes: Mapping[str, int]) -> dict[str, Any]:
        return {name: array_from_json(source[name], (width,) * n) for name, n in axes.items()}

    size = width + nuisance
    solution = Solution(
        array_from_json(data["params"], (size,)),
        array_from_json(data["covariance"], (size, size)),
        int(data["sweeps"]),
    )
    if "basis" not in data:
        return solution
    return solution._replace(
        basis=Basis(**arrays(data["basis"], _BASIS)), **arrays(data, _DIAGNOSIS)
    )
