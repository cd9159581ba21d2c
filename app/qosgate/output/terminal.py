"""Columns and colours for a terminal. Every cell passes through `printable`, so a name cannot act as an escape."""

import shlex
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from qosgate.engine.findings import Finding
from qosgate.formats.text import plural, printable
from qosgate.preview.workload import Preview

_WIDEST_COLUMN = 70
_NARROWEST_COLUMN = 9
_COLOURS = {"denied": 31, "changed": 32, "warned": 33, "kept": 36, "exempt": 2}


class Page(NamedTuple):
    """Lays text out for a terminal of this width, or with None for a pipe, where no line is broken."""

    width: int | None = None

    def wrap(self, text: str, lead: str = "", later: str | None = None) -> list[str]:
        if self.width is None:
            return [lead + printable(text)]
        indent = " " * len(lead) if later is None else later
        options = {"initial_indent": lead, "subsequent_indent": indent}
        return textwrap.wrap(printable(text), self.width, break_on_hyphens=False, **options)  # type: ignore[arg-type]

    def finding(self, finding: Finding) -> list[str]:
        lead = f"    {finding.outcome:<8}"
        first, *rest = self.wrap(finding.message, lead)
        return [f"    {_coloured(finding)}{first.removeprefix(lead)}", *rest]

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
        """One line for the header and one for each row. To fit, the widest columns lose their middles."""
        cells = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
        widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*cells, strict=True)]
        if self.width is not None:
            while sum(widths) + 2 * (len(widths) - 1) > self.width and max(widths) > _NARROWEST_COLUMN:
                widths[widths.index(max(widths))] -= 1
            cells = [list(map(_shortened, row, widths)) for row in cells]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        return [bold(lines[0]), *lines[1:]]


table = Page().table


def command_line(*words: str) -> str:
    """Safe to paste into sh, bash or zsh."""
    return f"  {printable(shlex.join(words))}"


def _shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: (width - 1) // 2]}…{text[-(width // 2) :]}"


def _coloured(finding: Finding) -> str:
    return f"\x1b[{_COLOURS[finding.outcome]}m{finding.outcome:<8}\x1b[0m"


def bold(text: str) -> str:
    return f"\x1b[1m{printable(text)}\x1b[0m"


def finding_line(finding: Finding, lead: str = "    ") -> str:
    return f"{lead}{_coloured(finding)}{printable(finding.message)}"


def qos_change(preview: Preview) -> str:
    before, after = preview.decision.qos_before, preview.decision.qos_after
    return f"{before} -> {after}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {plural(noun, number)}"
