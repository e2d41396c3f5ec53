"""Rows as Markdown, CSV or LaTeX. In each, users' names stay text."""

import csv
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

from mmdet_uav.files import as_spreadsheet_text, open_table

Row = dict[str, Any]

_DECIMALS = {"GFLOPs": 2}  # the SSDLite models differ in the second
_MARKDOWN_ESCAPES = str.maketrans({mark: f"\\{mark}" for mark in "\\|<[*`"})
# tabulate's own leave out [ and *, which LaTeX reads as arguments of the line end before them.
_LATEX_ESCAPES = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "&%$#_{}"},
        **{mark: f"{{{mark}}}" for mark in "[]*"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def _format(rows: Sequence[Row], columns: Sequence[str], style: str, escape: Callable[[str], str]) -> str:
    """Columns without any value are left out."""

    def format_cell(cell: Any, decimals: int = 1) -> str:
        if isinstance(cell, float):
            return f"{cell:.{decimals}f}"
        return "-" if cell is None else escape(" ".join(str(cell).split()))

    columns = [column for column in columns if any(column in row for row in rows)]
    sides = ["left" if any(isinstance(row.get(column), str) for row in rows) else "right" for column in columns]
    cells = [[format_cell(row.get(column), _DECIMALS.get(column, 1)) for column in columns] for row in rows]
    return tabulate(cells, [*map(format_cell, columns)], style, colalign=sides, disable_numparse=True)


def format_markdown(rows: Sequence[Row], columns: Sequence[str]) -> str:
    return _format(rows, columns, "github", lambda text: text.translate(_MARKDOWN_ESCAPES))


def format_latex(rows: Sequence[Row], columns: Sequence[str], comment: str) -> str:
    """A `tabular` that needs no package."""
    lines = [f"% {line}" for line in textwrap.wrap(" ".join(comment.split()), 110)]
    return "\n".join([*lines, _format(rows, columns, "latex_raw", lambda text: text.translate(_LATEX_ESCAPES)), ""])


def write_csv(path: Path, rows: Sequence[Row], columns: Sequence[str]) -> None:
    with open_table(path) as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        for row in rows:
            writer.writerow(
                {key: as_spreadsheet_text(cell) if isinstance(cell, str) else cell for key, cell in row.items()}
            )
