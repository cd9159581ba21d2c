"""Rewrites the tables in reasons.md from the enum. Each runs from the entry that its marker names to the next one's."""

import re
from pathlib import Path

from qosgate.engine.reasons import Reason

PAGE = Path(__file__).with_name("reasons.md")

_TABLE = re.compile(r"(<!-- from (\w+) -->\n)(?:\|.*\n)*")


def with_tables(page: str) -> str:
    reasons = list(Reason)
    starts = [reasons.index(Reason[name]) for _, name in _TABLE.findall(page)]
    bounds = iter(zip([0, *starts[1:]], [*starts[1:], len(reasons)], strict=True))
    return _TABLE.sub(lambda found: found[1] + _table(reasons[slice(*next(bounds))]), page)


def _table(reasons: list[Reason]) -> str:
    rows = [f"| `{each.code}` | {_cell(each.wording)} | {_cell(each.remedy)} |" for each in reasons]
    return "\n".join(["| Reason | What is so | What to do |", "|---|---|---|", *rows, ""])


def _cell(template: str) -> str:
    return re.sub(r"\{(\w+)\}", lambda found: f"*{found[1].upper()}*", template)


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE.read_text()))
