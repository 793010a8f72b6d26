"""The error for a package that was not installed."""

from importlib.util import find_spec

from glmjax.errors import InputError


def require_extra(extra: str, subject: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f"{subject} needs {' and '.join(missing)}, from the extra `{extra}`: "
            f'pip install ".[{extra}]"'
        )
