"""A finished table in each format. pandas sets HTML, LaTeX and Markdown, and python-docx Word."""

import html
import importlib
import os
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from glmjax.catalogue import choose
from glmjax.results.summary import printable

_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # which would continue the last row's `\\`
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\`{}"}
)
_MARKDOWN = re.compile(r"[\\`*_\[\]|&$~^@#>]|<(?!\d)|^[-+](?!\d)")
_NUMBERED = re.compile(r"^\d+(?=[.)]( |$))")  # which would start a list
_RULE = "1px solid currentColor"
_STYLES = {
    "": "border-collapse:collapse; font-variant-numeric:tabular-nums",
    "caption": "caption-side:top; text-align:left; font-weight:bold; color:inherit",
    "th, td": "padding:0.2em 0.7em; text-align:center; white-space:nowrap",
    "tbody th": "text-align:left; font-weight:normal",
    "thead, tbody": f"border-top:{_RULE}; border-bottom:{_RULE}",
}


class Line(NamedTuple):
    text: str
    depth: int
    cells: Sequence[str]


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """The result of `gj.table`. In every format, names and labels stay plain text."""

    _heads: Sequence[tuple[str, str]]  # each column's model, and what it holds
    _lines: Sequence[Line]
    _totals: Sequence[Line]
    _title: str | None
    _notes: Sequence[str]

    @property
    def _is_named(self) -> bool:
        return any(name for name, _ in self._heads)

    def _frame(self, escape: Callable[[str], str], indent: str) -> pd.DataFrame:
        def own(text: str) -> str:
            return escape(printable(text))

        lines = [*self._lines, *self._totals]
        heads = pd.MultiIndex.from_tuples([(own(name), own(head)) for name, head in self._heads])
        return pd.DataFrame(
            [[*map(own, line.cells)] for line in lines],
            [indent * line.depth + own(line.text) for line in lines],
            heads if self._is_named else heads.droplevel(),
        )

    def _styler(self, escape: Callable[[str], str], indent: str) -> Any:
        _require("jinja2")
        return self._frame(escape, indent).style

    def _around(self, escape: Callable[[str], str]) -> tuple[str | None, list[str]]:
        """The title and the notes."""
        title = self._title and escape(printable(self._title))
        return title, [escape(printable(note)) for note in self._notes]

    def to_frame(self) -> pd.DataFrame:
        """The cells, as text."""
        return self._frame(str, "  ")

    def to_html(self) -> str:
        """A fragment, with its style."""
        title, notes = self._around(html.escape)
        styler = self._styler(html.escape, "&emsp;")
        styler.set_table_styles([{"selector": key, "props": own} for key, own in _STYLES.items()])
        rule = {"selector": f".row{len(self._lines)}", "props": f"border-top:{_RULE}"}
        styler.set_table_styles([rule], overwrite=False)
        body = styler.to_html(
            caption=title, max_rows=len(styler.index), max_columns=len(self._heads)
        )
        under = "".join(f'<p style="font-size:90%;margin:0.3em 0">{note}</p>\n' for note in notes)
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{body}{under}</div>\n'

    def to_latex(self) -> str:
        """A `table` environment, for a document that uses the package booktabs."""
        title, notes = self._around(_for_latex)
        body = self._styler(_for_latex, r"\quad ").to_latex(
            column_format="l" + "c" * len(self._heads), hrules=True, multicol_align="c"
        )
        caption = [f"\\caption{{{title}}}"] if title else []
        under = [f"\\par{{\\footnotesize {note}}}" for note in notes]
        return "\n".join(
            [r"\begin{table}", r"\centering", *caption, body.strip(), *under, "\\end{table}\n"]
        )

    def to_markdown(self) -> str:
        """A pipe table, as GitHub, Pandoc and Quarto read it."""
        _require("tabulate")
        title, notes = self._around(_for_markdown)
        heads = [f"{name}: " * bool(name and head != "p") + head for name, head in self._heads]
        body = self._frame(_for_markdown, "&emsp;").to_markdown(
            headers=[_for_markdown(printable(head)) for head in heads],
            disable_numparse=True,
            colalign=["left", *["center"] * len(heads)],
        )
        return "\n\n".join([*[f"**{title}**"] * bool(title), body, *notes]) + "\n"

    def to_docx(self) -> Any:
        """A python-docx `Document`."""
        _require("docx")
        from glmjax.results import word

        heads = [Line("", 0, own) for own in zip(*self._heads, strict=True)][not self._is_named :]
        title, notes = self._around(str)
        parts = (
            [Line(printable(text), depth, [*map(printable, cells)]) for text, depth, cells in own]
            for own in (heads, self._lines, self._totals)
        )
        return word.document(title, next(parts), next(parts), next(parts), notes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file in the format that its ending names: `.docx`, `.html`, `.md` or `.tex`."""
        texts = {".html": self._page, ".md": self.to_markdown, ".tex": self.to_latex}
        if (ending := choose("file ending", Path(path).suffix.lower(), [".docx", *texts])) in texts:
            Path(path).write_text(texts[ending](), "utf-8")
        else:
            self.to_docx().save(os.fspath(path))

    def _page(self) -> str:
        return f'<!DOCTYPE html>\n<meta charset="utf-8">\n{self.to_html()}'

    def __repr__(self) -> str:
        title, notes = self._around(str)
        body = self.to_frame().to_string(max_colwidth=None).splitlines()
        under = (
            textwrap.fill(note, max(len(body[0]), 80), subsequent_indent="  ") for note in notes
        )
        return "\n".join([*filter(None, [title]), *map(str.rstrip, body), *under])

    def _repr_html_(self) -> str:
        return self.to_html()


def _for_latex(text: str) -> str:
    return re.sub(r"(?<![\w)}])-(?=\d)", "$-$", text.translate(_LATEX))


def _for_markdown(text: str) -> str:
    return _NUMBERED.sub(r"\g<0>\\", _MARKDOWN.sub(r"\\\g<0>", text.strip()))


def _require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f'This format needs {module}, from the extra `table`: pip install ".[table]"'
        ) from error
