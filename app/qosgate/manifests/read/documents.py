"""A file's documents, each parsed by itself, so that a broken one does not hide the others."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from qosgate.formats.yaml import YamlError, load_yaml
from qosgate.manifests.read.sources import Source, Unread
from qosgate.patching.documents import JsonPath

TEMPLATE_ADVICE = "This is an unrendered template. Check its output instead: helm template ... | qosgate check -"

_SEPARATOR = re.compile(r"^\ufeff?---(?=\s|$)", re.MULTILINE)
_TEMPLATE_ACTION = re.compile(r"""^[^#"'\n]*?\{\{""", re.MULTILINE)
_JSON_OBJECT = re.compile(r'\s*(?=\{\s*")')
_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_INNER_BYTE_ORDER_MARK = re.compile(r"(\r?\n)\ufeff")  # Left by joining files.
_SURROGATES = re.compile(r"\\\\|(?P<escapes>(?:\\u[dD][89a-fA-F][0-9a-fA-F]{2})+)")


@dataclass(frozen=True, slots=True, eq=False)
class Part:
    """One YAML document's place in a file. It can be a string within another, as a kustomization's inline patch is."""

    source: Source
    start: int
    end: int
    line: int
    indent: str = ""
    """What a block scalar has before each of its lines."""
    unquoted: str | None = None
    """The text of any other scalar."""

    @property
    def text(self) -> str:
        text = self.source.text[self.start : self.end]
        return self.unquoted or (re.sub(f"(?m)^{self.indent}", "", text) if self.indent else text)

    def written(self, text: str) -> str:
        """As the file has to hold it."""
        if self.unquoted:
            return json.dumps(text)
        return re.sub(r"(?m)^(?=[^\r\n])", self.indent, text) if self.indent else text


class Place(NamedTuple):
    """Where an object is written."""

    part: Part
    path: JsonPath


def documents_in(source: Source | Unread) -> Iterator[tuple[Part, Any]]:
    """Each with its value, or else with an `Unread`. A file that could not be read has none."""
    if isinstance(source, Unread):
        return
    line = 1
    for start, end in pairwise([*_starts(source.text), len(source.text)]):
        part, text = Part(source, start, end, line), source.text[start:end]
        try:
            yield from ((part, value) for value in parse(text, line) if value is not None)
        except YamlError as error:
            action = _TEMPLATE_ACTION.search(text)
            if action and (action_line := line + text.count("\n", 0, action.end())) <= error.line:
                yield part, Unread(source.name, action_line, TEMPLATE_ADVICE)
            else:
                yield part, Unread(source.name, error.line, error.problem)
        line += text.count("\n")


def parse(text: str, first_line: int = 1) -> list[Any]:
    return load_yaml(_SURROGATES.sub(_as_code_points, text) if is_json(text) else as_yaml(text), first_line=first_line)


def is_json(text: str) -> bool:
    return _JSON_START.match(text) is not None


def as_yaml(text: str) -> str:
    """Stand-ins of the same length, so that positions hold, for what kubectl reads and the parser does not."""
    if is_json(text):
        return _SURROGATES.sub(lambda found: "x" * len(found[0]) if found["escapes"] else found[0], text)
    return _INNER_BYTE_ORDER_MARK.sub(r" \1", text) if "\ufeff" in text else text


def _as_code_points(found: re.Match[str]) -> str:
    """JSON writes a rare character as two escapes, and YAML as one."""
    if not found["escapes"]:
        return found[0]
    characters = bytes.fromhex(found[0].replace("\\u", "")).decode("utf-16-be", "replace")
    return "".join(f"\\U{ord(each):08x}" for each in characters)


def _starts(text: str) -> list[int]:
    """kubectl takes JSON objects one after another, and otherwise splits at `---`."""
    starts, position = [0], 0
    try:
        while opening := _JSON_OBJECT.match(text, position):
            if position:
                starts.append(opening.end())
            # The hook drops each object as it is parsed: only where the value ends is wanted.
            _, position = json.JSONDecoder(object_pairs_hook=len).raw_decode(text, opening.end())
    except (ValueError, RecursionError):
        pass  # The YAML parser says what is wrong, with its line.
    return starts + [found.start() for found in _SEPARATOR.finditer(text, max(position, 1))]
