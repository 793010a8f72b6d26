"""The `glmjax` command. Its help imports neither JAX nor pandas."""

import io
import sys

from glmjax.cli.extras import require_extra
from glmjax.errors import InputError


def main() -> None:
    """The entry point."""
    try:
        require_extra("cli", "The command", "typer", "duckdb", "pyarrow")
    except InputError as error:
        sys.exit(f"error: {error}")
    from glmjax.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):  # whatever the locale, a table is UTF-8
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    app(prog_name="glmjax")
