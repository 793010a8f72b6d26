"""A fit that has lost its rows, and was given what had been computed from them."""

from functools import cached_property
from typing import Any, NoReturn, TypeVar

from glmjax.data import Dataset, Encoder
from glmjax.errors import InputError

T = TypeVar("T")


class NoRows(Dataset):
    """A dataset's names and encoder. Asking for any of its rows says why there are none."""

    def __init__(self, encoder: Encoder, response: str, success: str | None) -> None:
        vars(self).update(encoder=encoder, response=response, success=success)

    def __getattr__(self, name: str) -> NoReturn:
        if name not in Dataset.__dataclass_fields__:
            raise AttributeError(name)
        raise InputError(
            "This needs the rows that the model was fitted to, which a saved model does not keep. "
            "Fit it again with gj.glm. To predict, pass the new rows; to keep profile intervals, "
            "call `conf_int` at their level before saving."
        )

    def __repr__(self) -> str:
        return f"NoRows({self.response!r})"


def knowing(target: T, **facts: Any) -> T:
    """`target`, with the values of these cached properties supplied instead of computed."""
    assert all(isinstance(getattr(type(target), name), cached_property) for name in facts)
    vars(target).update(facts)
    return target
