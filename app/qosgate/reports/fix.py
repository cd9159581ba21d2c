"""What `fix` did, and what it left."""

import difflib
import re
from collections.abc import Iterator, Sequence

from qosgate.manifests.sources import Source, Unread
from qosgate.plaintext import printable
from qosgate.policy.preview import Preview
from qosgate.reports.check import unread_line
from qosgate.reports.terminal import count

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_CONTEXT_LINES = 3


def fix_summary(
    previews: Sequence[Preview],
    fixed: Sequence[Preview],
    left: Sequence[tuple[Preview, str]],
    unread: Sequence[Unread],
    *,
    written: bool,
) -> Iterator[str]:
    def line(verb: str, preview: Preview, detail: str = "") -> str:
        return f"{verb:<8}{preview.workload.file}:{preview.workload.line}: {preview.workload}{detail and ': '}{detail}"

    yield from (line("fixed", each) for each in fixed if written)
    yield from (line("left", each, why) for each, why in left)
    for each in previews:
        yield from (line(f.outcome, each, f.message) for f in each.findings if f.outcome in ("denied", "kept"))
    yield from map(unread_line, unread)
    yield f"{'fixed' if written else 'would fix'} {len(fixed):,} of {count(len(previews), 'workload')}"


def unified_diff(source: Source, text: str, *, is_terminal: bool) -> str:
    """For `patch -p0`. Only on a terminal are control characters spelled out."""
    name = printable(source.name)
    lines = difflib.unified_diff(_LINE.findall(source.text), _LINE.findall(text), name, name, n=_CONTEXT_LINES)
    if is_terminal:
        return "".join(printable(line.rstrip("\r\n")) + "\n" for line in lines)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
