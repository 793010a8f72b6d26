"""A table as a Word document, with the three rules that journals ask for."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Inches, Pt

if TYPE_CHECKING:
    from glmjax.results.typesetting import Line

_MARGIN = Inches(1)


def document(
    title: str | None,
    heads: "Sequence[Line]",
    lines: "Sequence[Line]",
    totals: "Sequence[Line]",
    notes: Sequence[str],
) -> Any:
    """If there are two lines of `heads`, equal neighbours in the first are one cell."""
    paper, every = docx.Document(), [*heads, *lines, *totals]
    style: Any = paper.styles.add_style("Table Text", WD_STYLE_TYPE.PARAGRAPH)
    style.font.size = Pt(9)
    style.paragraph_format.space_before = style.paragraph_format.space_after = Pt(1)
    if title:
        paper.add_paragraph().add_run(title).bold = True
    page: Any = paper.sections[0]
    page.left_margin = page.right_margin = _MARGIN
    texts = [(line.text, *line.cells) for line in every]
    sizes = [3 + max(map(len, column)) for column in zip(*texts[len(heads) - 1 :], strict=True)]
    unit = min((page.page_width - 2 * _MARGIN) // sum(sizes), Pt(6))

    grid: Any = paper.add_table(0, len(sizes))
    for column, size in zip(grid.columns, sizes, strict=True):
        column.width = unit * size
    for i, line in enumerate(every):
        cells = grid.add_row().cells
        sides = ["top"] * (i in (0, len(heads), len(heads) + len(lines)))
        sides += ["bottom"] * (i == len(every) - 1)
        spanning, first = i < len(heads) - 1, 0
        for (text, _), run in groupby((text, spanning or j) for j, text in enumerate(texts[i])):
            cell, first = cells[first], first + len([*run])
            cell = cell.merge(cells[first - 1]) if spanning else cell
            paragraph = cell.paragraphs[0]
            paragraph._p.style = style.style_id
            paragraph.add_run(text).bold = i < len(heads) or None
            if first > 1:
                paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
            elif line.depth:
                paragraph.paragraph_format.left_indent = Pt(10 * line.depth)
            if sides:
                _rule(cell, sides)
    for note in notes:
        paper.add_paragraph(note, style)
    return paper


def _rule(cell: Any, sides: list[str]) -> None:
    """python-docx has no property for a cell's borders."""
    lines = "".join(f'<w:{side} w:val="single" w:sz="6"/>' for side in sides)
    cell._tc.get_or_add_tcPr().append(
        parse_xml(f"<w:tcBorders {nsdecls('w')}>{lines}</w:tcBorders>")
    )
