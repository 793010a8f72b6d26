"""Write the package's refusals into the page of limits. `make docs` runs this."""

import re
from pathlib import Path

from glmjax.refusals import Refusal

PAGE = Path(__file__).parents[1] / "limits.md"
HEAD = "| Refused | Because | Instead |\n|---|---|---|\n"


def current_page() -> str:
    table = HEAD + "".join(f"| {' | '.join(refusal.value)} |\n" for refusal in Refusal)
    before, after = re.split(re.escape(HEAD) + r"(?:\|.*\n)*", PAGE.read_text("utf-8"))
    return before + table + after


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")
