"""From a policy's text to a `Policy`, or to every mistake in it, each with its line."""

import difflib
import typing
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from qosgate.formats.spans import spans_of
from qosgate.formats.yaml import YamlError, decode, load_yaml
from qosgate.policy.matching import Policy
from qosgate.policy.schema import PolicyDocument, Settings
from qosgate.policy.settings import KeyPath, contradictions, with_overrides

CONFIGMAP_KEY = "policy.yaml"
MAX_BYTES = 1 << 20  # What a ConfigMap can hold.
_MISTAKES_SHOWN = 20
_CONTRADICTS = "contradicts another setting"
_EXPECTED = {
    "model_type": "a mapping",
    "dict_type": "a mapping",
    "list_type": "a list",
    "bool_type": "true or false",
    "int_type": "a whole number",
    "string_type": "text (put it in quotes)",
}


class Mistake(NamedTuple):
    line: int
    message: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}"


class PolicyError(ValueError):
    def __init__(self, *mistakes: Mistake) -> None:
        super().__init__(" ".join(map(str, mistakes)))
        self.mistakes = mistakes


def load_policy(content: bytes) -> Policy:
    if len(content) > MAX_BYTES:
        raise PolicyError(Mistake(1, "The policy is larger than 1 MiB, which is all that a ConfigMap holds."))
    try:
        text = decode(content)
        documents = [each for each in load_yaml(text, strict=True) if each is not None]
    except YamlError as error:
        raise PolicyError(Mistake(error.line, error.problem)) from None
    if len(documents) > 1:
        raise PolicyError(Mistake(getattr(documents[1], "line", 1), "A policy is one YAML document, not several."))
    try:
        document = PolicyDocument.model_validate(documents[0] if documents else {})
    except ValidationError as error:
        problems = [_describe(each, PolicyDocument) for each in error.errors()[:_MISTAKES_SHOWN]]
    else:
        if not (problems := [*_name_problems(document), *_rule_problems(document)][:_MISTAKES_SHOWN]):
            return Policy(document)
    root, mistakes = spans_of(text), []
    for path, message in problems:
        mistakes.append(Mistake(root.line_of(path), f"{_dotted(path)} {message}{'' if message.endswith('?') else '.'}"))
    raise PolicyError(*sorted(mistakes))


def policy_in_configmap(data: dict[str, str]) -> Policy:
    if CONFIGMAP_KEY not in data:
        found = f", only {', '.join(data)}" if data else ""
        raise PolicyError(Mistake(1, f"The ConfigMap has no key {CONFIGMAP_KEY}{found}."))
    return load_policy(data[CONFIGMAP_KEY].encode())


def _rule_problems(document: PolicyDocument) -> Iterator[tuple[KeyPath, str]]:
    inherited = list(contradictions(document.rules))
    for path, message in inherited:
        yield ("rules", *path), f"{_CONTRADICTS}: {message}"
    for index, override in enumerate(document.overrides):
        try:
            found = contradictions(with_overrides(document, [override]).rules)
            problems = [
                (("rules", *each.path), f"{_CONTRADICTS}: {each.message}") for each in found if each not in inherited
            ]
        except ValidationError as error:
            problems = [_describe(each, Settings) for each in error.errors()[:_MISTAKES_SHOWN]]
        for path, message in problems:
            yield ("overrides", index, *path), message


def _name_problems(document: PolicyDocument) -> Iterator[tuple[KeyPath, str]]:
    for key in ("overrides", "exemptions"):
        seen = set()
        for index, entry in enumerate(getattr(document, key)):
            if entry.name and entry.name in seen:
                yield (key, index, "name"), f"is {entry.name!r}, which is used twice"
            seen.add(entry.name)


def _describe(error: ErrorDetails, root: type[BaseModel]) -> tuple[KeyPath, str]:
    """The key, and the rest of a sentence that starts with it."""
    path, given = error["loc"], error["input"]
    shown = f"{given!r:.60}"
    if isinstance(given, dict | list):
        shown = "a mapping" if isinstance(given, dict) else "a list"
    match error["type"]:
        case "extra_forbidden":
            valid = _keys_at(root, path[:-1])
            nearest = difflib.get_close_matches(str(path[-1])[:60], valid, n=1, cutoff=0.5)
            hint = f"Did you mean {nearest[0]}?" if nearest else f"The keys here are {', '.join(valid)}"
            return path, f"is not a known key. {hint}"
        case "literal_error":
            return path, f"must be {error['ctx']['expected']}, not {shown}"
        case "value_error":
            return path, str(error["ctx"]["error"])
        case "missing":
            return path, "must be given"
        case "too_short":
            return path, "must not be empty"
        case kind if kind in _EXPECTED:
            return path, f"must be {_EXPECTED[kind]}, not {shown}"
    return path, error["msg"].replace("Input should", "must")


def _keys_at(model: Any, path: KeyPath) -> list[str]:
    for step in path:
        if isinstance(step, str):
            model = next(field.annotation for field in model.model_fields.values() if field.alias == step)
            model = next(iter(typing.get_args(model)), model)  # Through `list[...]` and `... | None`.
    return [field.alias for field in model.model_fields.values()]


def _dotted(path: KeyPath) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step:.60}" for step in path)
    return "".join(steps).removeprefix(".") or "The policy"
