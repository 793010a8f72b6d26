"""Errors and warnings, each as one line on standard error."""

import re
import sys
import warnings
from typing import Any

import typer
from typer.core import TyperGroup

from glmjax.errors import ConvergenceError, InputError

# The library's remedies, in the command's terms.
_REWORDINGS = {
    r"Leave out `cov` or `cluster`": "Leave out --cov or --cluster",
    r'`?\b(method|missing|cov|family|random)="(\w+)"`?': r"--\1 \2",
    r"`(weights|trials|offset|exposure|cluster|levels)=[^`]*`": r"--\1",
    r"gj\.families\.tweedie\(power=([\d.]+)\)": r"--family tweedie --power \1",
    r"`reml`": "--reml or --ml",
    r"`(quadrature|random)`": r"--\1",
    r"`formulas=`": "--formula",
    r"Convert it(, for example)? with `pd.to_numeric`": "Correct the file",
}


def say(kind: str, message: object) -> None:
    text = " ".join(str(message).split())
    for pattern, replacement in _REWORDINGS.items():
        text = re.sub(pattern, replacement, text)
    typer.echo(
        f"{kind}: {''.join(c if c.isprintable() else repr(c)[1:-1] for c in text)}", err=True
    )


def _explain(error: Exception) -> str:
    if isinstance(error, InputError | ConvergenceError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return f"{type(error).__name__}: {error}"


class Terse(TyperGroup):
    """Exits with 2 for a wrong command line, and with 1 for any other failure."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        kwargs["standalone_mode"] = False  # which would print the usage above every error
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: say("warning", message)
            try:
                sys.exit(super().main(*args, **kwargs))
            except typer.TyperException as error:
                say("error", f"{error.format_message().rstrip('.')}. See --help.")
                sys.exit(error.exit_code)
            except Exception as error:
                say("error", _explain(error))
                sys.exit(1)
