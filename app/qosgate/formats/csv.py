"""CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence

from qosgate.formats.text import printable


def csv_text(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([header, *(map(_cell, row) for row in rows)])
    return text.getvalue()


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula, and some split a cell at a semicolon first."""
    if isinstance(value, float):
        return f"{value:.4f}".rstrip("0").removesuffix(".")
    if not isinstance(value, str):
        return value
    parts = printable(value).split(";")
    return ";".join(f"'{each}" if each.lstrip(' "')[:1] in tuple("=+-@") else each for each in parts)
