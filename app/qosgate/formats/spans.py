"""Where each part of a YAML document is written."""

from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

Path = tuple[str | int, ...]


@dataclass(slots=True, eq=False)
class Span:
    kind: Literal["scalar", "mapping", "sequence", "alias"]
    start: int
    end: int
    line: int
    style: str = ""
    """A scalar's quote or block indicator, or "flow" for a collection in brackets."""
    value: str = ""
    children: list["Span"] = field(default_factory=list)
    """For a mapping, keys and values in turn. For an alias, what it refers to."""
    is_shared: bool = False

    @property
    def target(self) -> "Span":
        return self.children[0] if self.kind == "alias" else self

    def entry(self, key: str | int) -> "SpanEntry | None":
        """The entry that counts: the last, be it written here or merged in."""
        if isinstance(key, int):
            return SpanEntry(self, self.children[key], self.children[key])
        for name, value in reversed(list(zip(self.children[::2], self.children[1::2], strict=True))):
            if name.value == key:
                return SpanEntry(self, name, value)
            if name.value == "<<":
                merged = value.target.children if value.target.kind == "sequence" else [value]
                for source in merged:
                    if found := source.target.entry(key):
                        return found
        return None

    def entries_along(self, path: Path) -> list["SpanEntry"]:
        """As far along the path as it is written."""
        entries, span = [], self
        for step in path:
            if span.kind == "scalar" or (found := span.entry(step)) is None:
                break
            entries.append(found)
            span = found.value.target
        return entries

    def line_of(self, path: Path) -> int:
        """The line of the deepest part of the path that is written."""
        entries = self.entries_along(path)
        return entries[-1].key.line if entries else self.line


@dataclass(frozen=True, slots=True)
class SpanEntry:
    parent: Span
    key: Span
    value: Span


def spans_of(text: str) -> Span:
    """For text that `load_yaml` has accepted: its first document that is not empty."""
    stack = [Span("sequence", 0, 0, 1)]
    anchors: dict[str, Span] = {}
    event: Any
    for event in yaml.parse(text, yaml.CSafeLoader):
        start, end, line = event.start_mark.index, event.end_mark.index, event.start_mark.line + 1
        if isinstance(event, yaml.CollectionEndEvent):
            closed = stack.pop()
            # The parser puts the end of a block collection at the next token, past any comments.
            closed.end = end if closed.style == "flow" else closed.children[-1].end
        elif isinstance(event, yaml.AliasEvent):
            anchors[str(event.anchor)].is_shared = True
            stack[-1].children.append(Span("alias", start, end, line, children=[anchors[str(event.anchor)]]))
        elif isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent):
            if isinstance(event, yaml.ScalarEvent):
                span = Span("scalar", start, end, line, event.style or "", event.value)
            else:
                is_mapping = isinstance(event, yaml.MappingStartEvent)
                span = Span(
                    "mapping" if is_mapping else "sequence", start, end, line, "flow" if event.flow_style else ""
                )
            stack[-1].children.append(span)
            if event.anchor:
                anchors[event.anchor] = span
            if span.kind != "scalar":
                stack.append(span)
    documents = stack[0].children
    return next((each for each in documents if each.kind != "scalar" or each.value), documents[0])
