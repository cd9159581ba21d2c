"""Columns and colours for a terminal. Every cell passes through `printable`, so a name cannot act as an escape."""

from collections.abc import Iterable, Sequence

from qosgate.engine.findings import Finding
from qosgate.formats.text import printable
from qosgate.preview.workload import Preview

_WIDEST_COLUMN = 70
_COLOURS = {"denied": 31, "changed": 32, "warned": 33, "kept": 36, "exempt": 2}


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """One line for the header and one for each row."""
    cells = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    return [bold(lines[0]), *lines[1:]]


def bold(text: str) -> str:
    return f"\x1b[1m{printable(text)}\x1b[0m"


def finding_line(finding: Finding, lead: str = "    ") -> str:
    return f"{lead}\x1b[{_COLOURS[finding.outcome]}m{finding.outcome:<8}\x1b[0m{printable(finding.message)}"


def table_with_findings(header: Sequence[str], rows: Sequence[tuple[Sequence[object], Preview]]) -> list[str]:
    head, *lines = table(header, [cells for cells, _ in rows])
    result = [head]
    for line, (_, preview) in zip(lines, rows, strict=True):
        result += [line, *map(finding_line, preview.findings)]
    return result


def qos_change(preview: Preview) -> str:
    before, after = preview.decision.qos_before, preview.decision.qos_after
    return f"{before} -> {after}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
