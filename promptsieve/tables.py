"""Rows as aligned text, Markdown and CSV. In each, users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

Row = Sequence[object]


def printable(cell: object) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(cell))


def as_text(rows: Iterable[Row], indent: str = "") -> str:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def as_markdown(rows: Iterable[Row]) -> str:
    cells = [[re.sub(r"([\\|<>*`\[\]])", r"\\\1", printable(cell)) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [cells[0], ["---"] * len(cells[0]), *cells[1:]])


def as_csv(rows: Iterable[Row]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell for cell in row]
        for row in rows
    )
    return file.getvalue().removesuffix("\n")
