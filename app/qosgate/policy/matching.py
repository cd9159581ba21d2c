"""Which overrides and exemptions apply to a pod.

A set of entries is an integer with one bit per entry. Each thing that a `match` can ask about (the namespace,
the pod, the day) gives its set once and is remembered, so a long policy costs a review no more than a short one.
"""

import fnmatch
import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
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
Labels = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class _Waiver:
    exemption: Exemption
    name_matches: Callable[[str], object]
    image_matches: Callable[[str], object]


class Terms:
    """Everything that the policy holds one pod to."""

    def __init__(self, resolved: "_Resolved", waivers: Sequence[_Waiver], expired: Sequence[Exemption]) -> None:
        self.overrides, self.conflict = resolved.overrides, resolved.conflict
        self.mode, self.rules = resolved.settings.mode, resolved.settings.rules
        self.declared_runtimes = resolved.declared_runtimes
        self.exemptions = tuple(waiver.exemption for waiver in waivers)
        self.expired = tuple(expired)
        self._waivers = waivers
        self._for_pod = _by_rule(each for each in self.exemptions if not each.match.picks_containers)
        self._for_container = Memo(self._match_container, max_bytes=1 << 15)

    def exemption(self, rule: RuleName, block: Block | None) -> Exemption | None:
        if not self._waivers:
            return None
        if block is None or block.container is None:
            return self._for_pod.get(rule)
        return self._for_container[block.container.name, block.container.image].get(rule)

    def _match_container(self, container: tuple[str, str]) -> dict[RuleName, Exemption]:
        name, image = container
        return _by_rule(
            each.exemption for each in self._waivers if each.name_matches(name) and each.image_matches(image)
        )


class _Resolved:
    def __init__(self, document: PolicyDocument, overrides: Sequence[Override]) -> None:
        self.overrides = tuple(overrides)
        self.settings = with_overrides(document, overrides)
        self.conflict = next((each.message for each in contradictions(self.settings.rules)), None)
        self.declared_runtimes = declared_runtimes(self.settings.rules.runtimes.images)


class Policy:
    """A checked policy, ready to be matched against pods."""

    def __init__(self, document: PolicyDocument) -> None:
        self.document = document
        self.hash = hashlib.sha256(json.dumps(document.spelled_out(), sort_keys=True).encode()).hexdigest()[:12]
        self.excluded_namespaces = frozenset(document.excluded_namespaces)
        self._overrides = _named("overrides", document.overrides)
        exemptions = _named("exemptions", document.exemptions)
        self._waivers = [_Waiver(each, _globs(each.match.containers), _globs(each.match.images)) for each in exemptions]
        self._matches = [each.match for each in self._overrides] + [each.match for each in exemptions]
        self._namespace_globs = [_globs(match.namespaces) for match in self._matches]
        self._namespace_keys = _label_keys(match.namespace_selector for match in self._matches)
        self._pod_keys = _label_keys(match.pod_selector for match in self._matches)
        self._for_namespace = Memo(self._match_namespace, max_bytes=1 << 22)
        self._for_pod = Memo(self._match_pod)
        # These two are sized in entries rather than bytes: their keys are small and their values are not.
        self._terms = Memo(self._gather_terms, max_bytes=1 << 18)
        self._resolved = Memo(self._resolve, max_bytes=1 << 17)

    def terms(self, pod: Pod, namespace: NamespaceFacts, today: date) -> Terms:
        entries = 0
        if self._matches:
            entries = self._for_namespace[namespace.name, _only(self._namespace_keys, namespace.labels)]
        if entries:
            entries &= self._for_pod[pod.spec.priority_class_name, _only(self._pod_keys, pod.metadata.labels)]
        return self._terms[entries, today]

    def excluding(self, namespace: str) -> "Policy":
        excluded = [*self.document.excluded_namespaces, namespace]
        return Policy(self.document.model_copy(update={"excluded_namespaces": excluded}))

    def _match_namespace(self, namespace: tuple[str, Labels]) -> int:
        name, labels = namespace[0], dict(namespace[1])
        return _bits(
            bool(glob(name)) and _selects(match.namespace_selector, labels)
            for match, glob in zip(self._matches, self._namespace_globs, strict=True)
        )

    def _match_pod(self, pod: tuple[str, Labels]) -> int:
        priority_class, labels = pod[0], dict(pod[1])
        return _bits(
            (match.priority_classes is None or priority_class in match.priority_classes)
            and _selects(match.pod_selector, labels)
            for match in self._matches
        )

    def _gather_terms(self, key: tuple[int, date]) -> Terms:
        entries, today = key
        exemption_bits, override_bits = divmod(entries, 1 << len(self._overrides))
        waivers = [each for index, each in enumerate(self._waivers) if exemption_bits >> index & 1]
        live = [each for each in waivers if today < (each.exemption.expires or date.max)]
        expired = [each.exemption for each in waivers if today >= (each.exemption.expires or date.max)]
        return Terms(self._resolved[override_bits], live, expired)

    def _resolve(self, bits: int) -> _Resolved:
        return _Resolved(self.document, [each for index, each in enumerate(self._overrides) if bits >> index & 1])


def _named(key: str, entries: list[Entry]) -> list[Entry]:
    return [
        entry if entry.name else entry.model_copy(update={"name": f"{key}[{index}]"})
        for index, entry in enumerate(entries)
    ]


def _by_rule(exemptions: Iterable[Exemption]) -> dict[RuleName, Exemption]:
    return {rule: exemption for exemption in reversed(list(exemptions)) for rule in exemption.rules}


def _bits(flags: Iterable[bool]) -> int:
    return sum(1 << index for index, flag in enumerate(flags) if flag)


def _globs(patterns: list[str] | None) -> Callable[[str], object]:
    if not patterns:
        return lambda _: patterns is None
    return re.compile("|".join(map(fnmatch.translate, patterns))).match


def _label_keys(selectors: Iterable[LabelSelector | None]) -> frozenset[str]:
    return frozenset(
        key
        for selector in filter(None, selectors)
        for key in (*selector.match_labels, *(each.key for each in selector.match_expressions))
    )


def _only(keys: frozenset[str], labels: Mapping[str, str]) -> Labels:
    return tuple([label for label in labels.items() if label[0] in keys]) if keys else ()


def _selects(selector: LabelSelector | None, labels: Mapping[str, str]) -> bool:
    if selector is None:
        return True
    return selector.match_labels.items() <= labels.items() and all(
        (labels.get(each.key) in each.values if each.values else each.key in labels)
        == (each.operator in ("In", "Exists"))
        for each in selector.match_expressions
    )
