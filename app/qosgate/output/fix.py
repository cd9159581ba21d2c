"""What `fix` did, and what it left."""

import difflib
import re
from collections.abc import Iterator

from qosgate.formats.text import printable
from qosgate.manifests.read.sources import Source
from qosgate.manifests.results import FixResult
from qosgate.output.check import unjudged_counts, unjudged_lines, unread_line
from qosgate.output.terminal import count
from qosgate.preview.workload import Preview

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_CONTEXT_LINES = 3
_NEAR = 20


def fix_summary(result: FixResult) -> Iterator[str]:
    def line(verb: str, preview: Preview, detail: str = "") -> str:
        return f"{verb:<8}{preview.workload.file}:{preview.workload.line}: {preview.workload}{detail and ': '}{detail}"

    yield from filter(None, unjudged_counts(result.unjudged))
    done = "resized" if result.is_about_sizes else "edited"
    if not result.is_written:
        done = "to edit"
    for is_made, location, words in result.others:
        yield f"{done if is_made else 'left':<8}{location}: {words}"
    yield from (line("fixed", each) for each in result.fixed if result.is_written)
    named = {each.workload.file for each in result.fixed} | {where.file for made, where, _ in result.others if made}
    if named != {each.name for each in result.written}:  # An overlay's patch has taken an edit.
        yield from (f"wrote   {each.name}" for each in result.written)
    yield from (line("left", each, why) for each, why in result.left)
    for each in result.fixed:
        yield from (line("raised", each, f.message) for f in each.findings if f.outcome == "changed" and f.explanation)
    for each in result.previews:
        yield from (line(f.outcome, each, f.message) for f in each.findings if f.outcome in ("denied", "kept"))
    yield from unjudged_lines(result.unjudged)
    yield from map(unread_line, result.unread)
    if not result.is_about_sizes:
        verb = "Fixed" if result.is_written else "Would fix"
        yield f"{verb} {len(result.fixed):,} of {count(len(result.previews), 'workload')}."
    elif result.others:
        verb, made = "Resized" if result.is_written else "Would resize", sum(is_made for is_made, _, _ in result.others)
        yield f"{verb} {made:,} of {count(len(result.others), 'workload')}."
    else:
        yield "The report has no new size for any workload in the files. If they name no namespace, pass -n."


def unified_diff(source: Source, text: str, *, is_terminal: bool) -> str:
    """For `patch -p0`. Only on a terminal are control characters spelled out."""
    old, new = _LINE.findall(source.text), _LINE.findall(text)
    lines = []
    for group in _NearbyMatcher(old, new).get_grouped_opcodes(_CONTEXT_LINES):
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
        lines.append(f"@@ -{old_start + 1},{old_end - old_start} +{new_start + 1},{new_end - new_start} @@\n")
        for tag, old_from, old_to, new_from, new_to in group:
            lines += [(" " if tag == "equal" else "-") + line for line in old[old_from:old_to]]
            lines += [f"+{line}" for line in new[new_from:new_to] if tag != "equal"]
    if lines:
        lines[:0] = [f"{marker} {printable(source.name)}\n" for marker in ("---", "+++")]
    if is_terminal:
        return "".join(printable(line.rstrip("\r\n")) + "\n" for line in lines)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


class _NearbyMatcher(difflib.SequenceMatcher[str]):
    """Our edits are small, so the next match is near. difflib looks everywhere, which is quadratic in manifests."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        old, new, blocks, i, j = self._old, self._new, [], 0, 0
        while i < len(old) and j < len(new):
            nearby = difflib.SequenceMatcher(None, old[i : i + _NEAR], new[j : j + _NEAR], autojunk=False)
            skipped_old, skipped_new, size = nearby.get_matching_blocks()[0]
            i, j = i + skipped_old, j + skipped_new
            while size and i + size < len(old) and j + size < len(new) and old[i + size] == new[j + size]:
                size += 1
            if size:
                blocks.append(difflib.Match(i, j, size))
            i, j = i + size, j + size
        return [*blocks, difflib.Match(len(old), len(new), 0)]
