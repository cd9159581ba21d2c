"""YAML as kubectl reads it, with line numbers and with limits.

Values are built from parser events in a loop. PyYAML's own composer recurses in C, which deep nesting
crashes, and its constructor resolves scalars and merge keys differently from kubectl.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any

import yaml

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000
MAX_ALIASED_CHARACTERS = 3 << 20
"""Beyond ten times the text's own length. It is the most that the API server takes as one object."""

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"], None),
    **dict.fromkeys(["y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE"], True),
    **dict.fromkeys(["n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"], False),
}
_NUMBER_STARTS = frozenset("+-.0123456789")
_NUMBER = re.compile(
    r"[+-]?(?:(?P<octal>0[0-7]{1,21})|(?P<integer>0|[1-9][0-9]{0,19}|0[xX][0-9a-fA-F]{1,16}|0o[0-7]{1,21}|0b[01]{1,64})"
    r"|(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?)(?:[eE][+-]?[0-9]++)?)"
)
_NO_KEY = object()
_MERGE = object()


class YamlError(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")
        self.line = line
        self.problem = problem


class YamlMapping(dict[str, Any]):
    """A mapping that knows the line it starts on."""

    __slots__ = ("line",)
    line: int


@dataclass(slots=True)
class _Open:
    """A collection whose end has not been read yet."""

    value: YamlMapping | list[Any]
    anchor: str | None
    values_before: int
    characters_before: int
    key: Any = _NO_KEY
    own_keys: set[str] = field(default_factory=set)
    height: int = 1


def decode(content: bytes) -> str:
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise YamlError(
            content.count(b"\n", 0, error.start) + 1, "The text is not UTF-8. Save the file as UTF-8."
        ) from None


def load_yaml(text: str, *, first_line: int = 1, strict: bool = False) -> list[Any]:
    """The documents in `text`. `strict` refuses what kubectl would guess at: repeated keys, octal numbers."""
    try:
        return _build(yaml.CSafeLoader(text), first_line, strict, MAX_ALIASED_CHARACTERS + 10 * len(text))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        # The parser notices an unclosed quote or a missing colon only further on.
        if error.context_mark and "scanning a" in (error.context or "") and "tab" not in (error.problem or ""):
            mark = error.context_mark
        line = mark.line if mark else 0
        problem = f"This is not valid YAML: {' '.join(filter(None, [error.problem, error.context]))}."
        if "".join(text.split("\n")[line : line + 1]).lstrip(" ").startswith("\t"):
            problem = "This line is indented with a tab, but YAML allows only spaces."
        raise YamlError(first_line + line, problem) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position)
        raise YamlError(first_line + line, f"This is not valid YAML: {error.reason}.") from None


def dump(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=1 << 20)


def dump_inline(value: Any) -> str:
    return yaml.dump([value], Dumper=_Dumper, allow_unicode=True, default_flow_style=True, width=1 << 20).strip()[1:-1]


def needs_quotes(text: str) -> bool:
    """Whether `load_yaml` would take the bare text for something other than a string."""
    return text in _WORDS or (text[0] in _NUMBER_STARTS and bool(_NUMBER.fullmatch(text.replace("_", ""))))


class _Dumper(yaml.SafeDumper):
    def represent_data(self, data: Any) -> Any:
        if isinstance(data, str) and needs_quotes(data):
            return self.represent_scalar("tag:yaml.org,2002:str", data, style='"')
        return self.represent_dict(data) if isinstance(data, dict) else super().represent_data(data)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _build(parser: Any, first_line: int, strict: bool, most_characters: int) -> list[Any]:
    documents: list[Any] = []
    stack = [top := _Open(documents, None, 0, 0)]
    anchors: dict[str, tuple[Any, int, int, int]] = {}
    values = aliased = characters = 0
    value: Any
    while (event := parser.get_event()) is not None:
        kind = type(event)
        if kind is yaml.ScalarEvent:
            values, characters = values + 1, characters + len(event.value)
            value = _scalar(event, top, first_line, strict) if event.implicit[0] or event.tag else event.value
            if event.anchor:
                anchors[event.anchor] = (value, 1, len(event.value), 0)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if len(stack) > MAX_DEPTH:
                raise _error(event, first_line, f"The document is nested more than {MAX_DEPTH} deep.")
            value = []
            if kind is yaml.MappingStartEvent:
                value = YamlMapping()
                value.line = first_line + event.start_mark.line
            stack.append(top := _Open(value, event.anchor, values, characters))
            values += 1
            continue
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            closed, top = stack.pop(), stack[-1]
            value, top.height = closed.value, max(top.height, closed.height + 1)
            if closed.anchor:
                sizes = values - closed.values_before, characters - closed.characters_before
                anchors[closed.anchor] = (value, *sizes, closed.height)
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                # Not quoted, since it may be a password that starts with a star.
                raise _error(event, first_line, "An alias refers to no anchor. If the * starts text, put it in quotes.")
            value, size, length, height = anchors[event.anchor]
            values, aliased, top.height = values + size, aliased + size, max(top.height, height + 1)
            if aliased > MAX_ALIASED_VALUES:
                raise _error(event, first_line, f"The aliases expand to more than {MAX_ALIASED_VALUES:,} values.")
            if (characters := characters + length) > most_characters:
                raise _error(event, first_line, f"The aliases expand to more than {most_characters:,} characters.")
            if len(stack) + height > MAX_DEPTH:
                raise _error(event, first_line, f"The aliases nest more than {MAX_DEPTH} deep.")
        else:
            continue
        _attach(top, value, event, first_line, strict)
    return documents


def _attach(parent: _Open, value: Any, event: Any, first_line: int, strict: bool) -> None:
    if isinstance(parent.value, list):
        parent.value.append(value)
    elif parent.key is _NO_KEY:
        if isinstance(value, (dict, list)):
            raise _error(event, first_line, "A key must be plain text.")
        parent.key = value if type(value) is str or value is _MERGE else json.dumps(value)
        if strict:
            if parent.key in parent.own_keys:
                raise _error(event, first_line, f"The key {getattr(event, 'value', value)!r} is given twice.")
            parent.own_keys.add(parent.key)
    elif parent.key is _MERGE:
        sources = value if isinstance(value, list) else [value]
        if not all(isinstance(source, dict) for source in sources):
            raise _error(event, first_line, "<< needs a mapping or a list of mappings.")
        # kubectl lets a merge overwrite the keys above it, though the YAML specification does not.
        for source in reversed(sources):
            parent.value.update(source)
        parent.key = _NO_KEY
    else:
        parent.value[parent.key] = value
        parent.key = _NO_KEY


def _scalar(event: Any, parent: _Open, first_line: int, strict: bool) -> Any:
    text: str = event.value
    if event.tag and not event.tag.endswith((":int", ":float", ":bool", ":null")):
        return text
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in _NUMBER_STARTS and (number := _NUMBER.fullmatch(digits := text.replace("_", ""))):
        if number["octal"] and strict:
            raise _error(event, first_line, f"{text} would be read as an octal number. Remove the leading 0.")
        if number["octal"]:
            return int(digits, 8)
        return int(digits, 0) if number["integer"] else float(digits)
    if text == "<<" and parent.key is _NO_KEY and isinstance(parent.value, dict) and not event.anchor:
        return _MERGE
    return text


def _error(event: Any, first_line: int, problem: str) -> YamlError:
    return YamlError(first_line + event.start_mark.line, problem)
