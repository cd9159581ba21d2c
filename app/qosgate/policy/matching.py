"""Which overrides and exemptions apply to a pod.

A set of entries is an integer with one bit per entry. Each thing that a `match` can ask about (the namespace, the
pod, a container's name or image) gives its set once and is remembered, so a long policy costs a review little more
than a short one.
"""

import fnmatch
import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import TypeVar

from qosgate.memo import Memo
from qosgate.pods.blocks import Block
from qosgate.pods.namespace import NamespaceFacts
from qosgate.pods.pod import Pod
from qosgate.policy.images import declared_runtimes
from qosgate.policy.schema import Exemption, LabelSelector, Override, PolicyDocument, RuleName
from qosgate.policy.settings import contradictions, with_overrides

Entry = TypeVar("Entry", Override, Exemption)
Labels = tuple[tuple[str, str | None], ...]


class Terms:
    """Everything that the policy holds one pod to."""

    def __init__(self, resolved: "_Resolved", exemptions: "_Exemptions", bits: int, today: date) -> None:
        self.overrides, self.conflict = resolved.overrides, resolved.conflict
        self.mode, self.rules = resolved.settings.mode, resolved.settings.rules
        self.declared_runtimes = resolved.declared_runtimes
        self._all = exemptions
        self._live = bits & exemptions.live_on[today]
        self._expired = bits & ~self._live

    @property
    def exemptions(self) -> list[Exemption]:
        return list(_members(self._all.entries, self._live))

    @property
    def expired(self) -> list[Exemption]:
        return list(_members(self._all.entries, self._expired))

    def exemption(self, rule: RuleName, block: Block | None) -> Exemption | None:
        if not self._live or not (bits := self._live & self._all.waiving[rule]):
            return None
        if block is None or block.container is None:
            bits &= self._all.for_whole_pods
        else:
            bits &= self._all.for_name[block.container.name] & self._all.for_image[block.container.image]
        return next(_members(self._all.entries, bits)) if bits else None


class _Resolved:
    def __init__(self, document: PolicyDocument, overrides: Iterable[Override]) -> None:
        self.overrides = tuple(overrides)
        self.settings = with_overrides(document, self.overrides)
        self.conflict = next((each.message for each in contradictions(self.settings.rules)), None)
        self.declared_runtimes = declared_runtimes(self.settings.rules.runtimes.images)


class _Exemptions:
    def __init__(self, entries: list[Exemption]) -> None:
        self.entries = entries
        self.waiving = Memo[RuleName, int](lambda rule: _bits(rule in each.rules for each in entries))
        self.live_on = Memo[date, int](lambda day: _bits(day < (each.expires or date.max) for each in entries))
        self.for_whole_pods = _bits(not each.match.picks_containers for each in entries)
        self.for_name = _glob_index([each.match.containers for each in entries])
        self.for_image = _glob_index([each.match.images for each in entries])


class _SelectorIndex:
    def __init__(self, selectors: list[LabelSelector | None]) -> None:
        self._selectors = selectors
        self._values: dict[str, set[str]] = {}
        for selector in filter(None, selectors):
            for key, value in selector.match_labels.items():
                self._values.setdefault(key, set()).add(value)
            for each in selector.match_expressions:
                self._values.setdefault(each.key, set()).update(each.values)
        self._known = Memo(self._match)

    def matching(self, labels: Mapping[str, str]) -> int:
        # All values that no selector names are alike, so most pods share an answer.
        named = self._values
        return self._known[tuple([(k, v if v in named[k] else None) for k, v in labels.items() if k in named])]

    def _match(self, relevant: Labels) -> int:
        labels = dict(relevant)
        return _bits(selector is None or _selects(selector, labels) for selector in self._selectors)


class Policy:
    """A checked policy, ready to be matched against pods."""

    def __init__(self, document: PolicyDocument) -> None:
        self.document = document
        self.hash = hashlib.sha256(json.dumps(document.spelled_out(), sort_keys=True).encode()).hexdigest()[:12]
        self.excluded_namespaces = frozenset(document.excluded_namespaces)
        self._overrides = _named("overrides", document.overrides)
        self._exemptions = _Exemptions(_named("exemptions", document.exemptions))
        matches = [each.match for each in document.overrides] + [each.match for each in document.exemptions]
        self._has_entries = bool(matches)
        self._for_namespace = _glob_index([match.namespaces for match in matches])
        self._for_namespace_labels = _SelectorIndex([match.namespace_selector for match in matches])
        self._for_pod_labels = _SelectorIndex([match.pod_selector for match in matches])
        self._for_priority = Memo[str, int](
            lambda name: _bits(match.priority_classes is None or name in match.priority_classes for match in matches)
        )
        self._terms = Memo(self._gather_terms)
        # Smaller, because its keys are tiny and its values are not.
        self._resolved = Memo[int, _Resolved](
            lambda bits: _Resolved(document, _members(self._overrides, bits)), max_bytes=1 << 18
        )

    def terms(self, pod: Pod, namespace: NamespaceFacts, today: date) -> Terms:
        entries = 0
        if self._has_entries:
            entries = (
                self._for_namespace[namespace.name]
                & self._for_namespace_labels.matching(namespace.labels)
                & self._for_pod_labels.matching(pod.metadata.labels)
                & self._for_priority[pod.spec.priority_class_name]
            )
        return self._terms[entries, today]

    def excluding(self, namespace: str) -> "Policy":
        excluded = [*self.document.excluded_namespaces, namespace]
        return Policy(self.document.model_copy(update={"excluded_namespaces": excluded}))

    def _gather_terms(self, key: tuple[int, date]) -> Terms:
        entries, today = key
        exemption_bits, override_bits = divmod(entries, 1 << len(self._overrides))
        return Terms(self._resolved[override_bits], self._exemptions, exemption_bits, today)


def _named(key: str, entries: list[Entry]) -> list[Entry]:
    return [
        entry if entry.name else entry.model_copy(update={"name": f"{key}[{index}]"})
        for index, entry in enumerate(entries)
    ]


def _bits(flags: Iterable[bool]) -> int:
    return sum(1 << index for index, flag in enumerate(flags) if flag)


def _members(entries: Sequence[Entry], bits: int) -> Iterator[Entry]:
    while bits:
        lowest = bits & -bits
        yield entries[lowest.bit_length() - 1]
        bits ^= lowest


def _glob_index(globs: list[list[str] | None]) -> Mapping[str, int]:
    """For any text, the entries that have no globs or one that matches it."""
    unconditional = _bits(each is None for each in globs)
    # A glob's longest literal part is quick to look for, and rules out nearly every text.
    candidates = [
        (1 << index, "" if "[" in glob else max(re.split(r"[*?]", glob), key=len), glob)
        for index, each in enumerate(globs)
        for glob in each or ()
    ]

    def matching(text: str) -> int:
        found = {bit for bit, literal, glob in candidates if literal in text and fnmatch.fnmatchcase(text, glob)}
        return unconditional | sum(found)

    return Memo(matching, max_bytes=1 << 21)


def _selects(selector: LabelSelector, labels: Mapping[str, str | None]) -> bool:
    return selector.match_labels.items() <= labels.items() and all(
        (labels.get(each.key) in each.values if each.values else each.key in labels)
        == (each.operator in ("In", "Exists"))
        for each in selector.match_expressions
    )
