"""A file's documents, each parsed by itself, so that a broken one does not hide the others."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from qosgate.formats.yaml import YamlError, load_yaml
from qosgate.manifests.sources import Source, Unread

TEMPLATE_ADVICE = "This is an unrendered template. Check its output instead: helm template ... | qosgate check -"

_SEPARATOR = re.compile(r"^\ufeff?---(?=\s|$)", re.MULTILINE)
_TEMPLATE_ACTION = re.compile(r"""^[^#"'\n]*?\{\{""", re.MULTILINE)
_JSON_START = re.compile(r'\s*(?=\{\s*")')
_INNER_BYTE_ORDER_MARK = re.compile(r"(\r?\n)\ufeff")  # Left by joining files.
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


@dataclass(frozen=True, slots=True)
class Document:
    start: int
    end: int
    value: Any


def documents_in(source: Source) -> Iterator[Document | Unread]:
    line = 1
    for start, end in pairwise([*_starts(source.text), len(source.text)]):
        text = source.text[start:end]
        try:
            yield from (Document(start, end, value) for value in load_yaml(as_yaml(text), first_line=line))
        except YamlError as error:
            action = _TEMPLATE_ACTION.search(text)
            if action and (action_line := line + text.count("\n", 0, action.end())) <= error.line:
                yield Unread(source.name, action_line, TEMPLATE_ADVICE)
            else:
                yield Unread(source.name, error.line, error.problem)
        line += text.count("\n")


def is_json(text: str) -> bool:
    return _JSON_START.match(text) is not None


def as_yaml(text: str) -> str:
    """Stand-ins of the same length, so that positions hold, for what kubectl reads and the parser does not."""
    if is_json(text):
        return _SURROGATE_ESCAPE.sub(r"\\uff", text)
    return _INNER_BYTE_ORDER_MARK.sub(r" \1", text) if "\ufeff" in text else text


def _starts(text: str) -> list[int]:
    """kubectl takes JSON objects one after another, and otherwise splits at `---`."""
    starts, position = [0], 0
    try:
        while opening := _JSON_START.match(text, position):
            if position:
                starts.append(opening.end())
            # The hook drops each object as it is parsed: only where the value ends is wanted.
            _, position = json.JSONDecoder(object_pairs_hook=len).raw_decode(text, opening.end())
    except (ValueError, RecursionError):
        pass  # The YAML parser says what is wrong, with its line.
    return starts + [found.start() for found in _SEPARATOR.finditer(text, max(position, 1))]
