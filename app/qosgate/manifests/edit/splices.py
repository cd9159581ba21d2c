"""Makes an edit in a YAML document's text, in the style of its surroundings, and leaves every other byte alone."""

import json
import re
from typing import Any, NamedTuple

from qosgate.formats.spans import Span, SpanEntry, spans_of
from qosgate.formats.yaml import needs_quotes
from qosgate.manifests.read.documents import as_yaml, is_json
from qosgate.patching.documents import Edit

_COMMENT = re.compile(r"(?<=\s)#[^\r\n]*")
_REST_OF_LINE = re.compile(r"[^\r\n]*(\r?\n|\r|\Z)")
_COMMA = re.compile(r"(?:\s|#[^\r\n]*+)*+(,[ \t]*)")
_BEFORE_CONTENT = re.compile(r"""(?:[&!]\S*\s+)*(?:["']|[|>][^\n]*\n\s*)?""")
_PROPERTIES = re.compile(r"(?:[&!]\S*|\s|#[^\r\n]*)*")
_BLANK_TO_LINE_END = re.compile(r"[ \t]*(?:[#\r\n]|\Z)")
_DEEPEST_INDENT = 1000
_SAFE_BARE = re.compile(r"[A-Za-z0-9_/][A-Za-z0-9_./-]*")


class Splice(NamedTuple):
    start: int
    end: int
    text: str


class Splicer:
    """Positions are those of the text that it was given, so one round of splices must not overlap."""

    def __init__(self, text: str, *, keeps_empty_limits: bool = False) -> None:
        self._keeps_empty_limits = keeps_empty_limits
        self.text = text
        self.root = spans_of(as_yaml(text))
        self._is_json = is_json(text)
        self._newline = "\r\n" if "\r\n" in text else "\n"
        nested = re.search(r"^( *)metadata:[ \t]*\r?\n\1( +)\w", text, re.MULTILINE)
        self._step = len(nested[2]) if nested else 2
        listed = re.search(r"^( *)containers:[ \t]*\r?\n\1( *)-", text, re.MULTILINE)
        self._dash_indent = len(listed[2]) if listed else 0

    def splices(self, edit: Edit) -> list[Splice]:
        op, path, value = edit
        entries = self.root.entries_along(path[:-1] if path[-1] == "-" else path)
        if not entries:
            return [self._append(self.root, None if path[0] == "-" else str(path[0]), value)]
        last = entries[-1]
        if op == "remove":
            # An emptied `limits` goes too, unless an alias needs it.
            emptied = path[-2:-1] == ("limits",) and len(last.parent.children) == 2 and last.parent is entries[-2].value
            goes_too = emptied and not (last.parent.is_shared or self._keeps_empty_limits)
            return self._remove(entries[-2] if goes_too else last)
        if op == "replace":
            return self._resolve(last.value.target, value["value"])
        if path[-1] == "-":
            return [self._append(last.value.target, None, value)]
        if len(entries) < len(path):
            return [self._append(last.value.target, str(path[-1]), value)]
        return self._overwrite(last, value)

    def _remove(self, entry: SpanEntry) -> list[Splice]:
        start, end, splices = entry.key.start, entry.value.end, []
        if entry.parent.style == "flow":
            index = entry.parent.children.index(entry.key)
            if comma := _COMMA.match(self.text, end):
                end = comma.end()
            elif index and (comma := _COMMA.match(self.text, entry.parent.children[index - 1].end)):
                splices.append(Splice(*comma.span(1), ""))
        elif entry.parent.kind == "sequence":
            start = self.text.rindex("-", 0, start)
            if len(entry.parent.children) == 1:
                return [Splice(start, end, "[]")]
        elif len(entry.parent.children) == 2:
            return [Splice(start, end, "{}")]
        line_start = start - self._column(start)
        if self.text[line_start:start].strip() or not _BLANK_TO_LINE_END.match(self.text, end):
            return [*splices, Splice(start, end, "")]
        line_end = self._line_end(end)
        kept = self._comments(start, line_end, self.text[line_start:start])
        return [*splices, Splice(line_start, line_end, kept)]

    def _resolve(self, variable: Span, value: str) -> list[Splice]:
        """Put `value` in the place of `valueFrom`."""
        source = variable.entry("valueFrom")
        if source is None:
            return []
        start, end = source.key.start, source.value.end
        splices = [Splice(start, end, self._flow_entry("value", value))]
        if comments := self._comments(start, end, " " * self._column(start)):
            splices.append(self._after_line(end, comments))
        return splices

    def _append(self, collection: Span, key: str | None, value: Any) -> Splice:
        if collection.style != "flow":
            column = self._column(
                collection.children[0].start if key else _end_of(_PROPERTIES, self.text, collection.start)
            )
            return self._after_line(collection.end, self._block({key: value} if key else [value], column))
        entry = self._flow_entry(key, value) if key else self._flow(value)
        if not collection.children:
            return Splice(collection.end - 1, collection.end - 1, entry)
        last, end = collection.children[-2 if key else -1].start, collection.children[-1].end
        indent = self.text[last - self._column(last) : last]
        return Splice(end, end, f", {entry}" if indent.strip() else f",{self._newline}{indent}{entry}")

    def _overwrite(self, entry: SpanEntry, value: Any) -> list[Splice]:
        old = entry.value
        if isinstance(value, str) and old.value and value.endswith(f" {old.value}"):
            if old.style or entry.parent.style != "flow":
                at = _end_of(_BEFORE_CONTENT, self.text, old.start)
                return [Splice(at, at, value.removesuffix(old.value))]
        elif isinstance(value, dict | list) and entry.parent.style != "flow":
            indent = self._dash_indent if isinstance(value, list) else self._step
            blank_from = len(self.text[entry.key.end : old.start].rstrip()) + entry.key.end
            block = self._block(value, self._column(entry.key.start) + indent)
            return [Splice(blank_from, old.end, ""), self._after_line(old.end, block)]
        text = self._flow(value)
        if isinstance(value, str) and old.style in ("'", '"') and _SAFE_BARE.fullmatch(value):
            text = f"{old.style}{value}{old.style}"
        return [Splice(old.start, old.end, text if old.end > old.start else f" {text}")]

    def _block(self, value: Any, column: int) -> str:
        return "".join(f"{' ' * column}{line}{self._newline}" for line in self._block_lines(value))

    def _block_lines(self, value: Any) -> list[str]:
        lines = []
        if isinstance(value, list):
            for item in value:
                first, *rest = self._block_lines(item)
                lines += [f"- {first}", *(f"  {line}" for line in rest)]
            return lines
        for key, item in value.items():
            if not (item and isinstance(item, dict | list)):
                lines.append(self._flow_entry(key, item))
            else:
                indent = " " * (self._dash_indent if isinstance(item, list) else self._step)
                lines += [f"{self._flow(key)}:", *(indent + line for line in self._block_lines(item))]
        return lines

    def _flow_entry(self, key: str, value: Any) -> str:
        return f"{self._flow(key)}: {self._flow(value)}"

    def _flow(self, value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(self._flow_entry(*pair) for pair in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(self._flow, value)) + "]"
        if self._is_json or not isinstance(value, str) or not _SAFE_BARE.fullmatch(value) or needs_quotes(value):
            return json.dumps(value)
        return str(value)

    def _after_line(self, position: int, lines: str) -> Splice:
        # A block scalar ends at the start of the next line already.
        end = position if self.text[position - 1] == "\n" else self._line_end(position)
        if self.text[end - 1] != "\n":
            lines = self._newline + lines.removesuffix(self._newline)
        return Splice(end, end, lines)

    def _comments(self, start: int, end: int, indent: str) -> str:
        """The comments in text that is about to go, each on a line of its own."""
        return "".join(f"{indent}{comment}{self._newline}" for comment in _COMMENT.findall(self.text, start, end))

    def _column(self, position: int) -> int:
        # Bounded, because a JSON file can be one line of megabytes.
        horizon = max(position - _DEEPEST_INDENT, 0)
        return position - max(self.text.rfind("\n", horizon, position) + 1, horizon)

    def _line_end(self, position: int) -> int:
        return _end_of(_REST_OF_LINE, self.text, position)


def _end_of(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position


def spliced(text: str, splices: list[Splice]) -> str:
    """Equal splices are one: that is how containers that share an anchor are edited together."""
    pieces, position = [], 0
    for start, end, replacement in sorted(dict.fromkeys(splices), key=lambda splice: splice[:2]):
        pieces += [text[position:start], replacement]
        position = max(position, end)
    return "".join([*pieces, text[position:]])
