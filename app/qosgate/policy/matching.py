"""Which overrides and exemptions apply to a pod.

Matching is a plain loop over the entries. Its result is remembered by all that a `match` can ask about, so a long
policy costs a review little more than a short one.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from fnmatch import fnmatchcase
from itertools import product
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from qosgate.kube.blocks import Block
from qosgate.kube.namespace import NAME_LABEL
from qosgate.kube.pod import Pod
from qosgate.memo import Memo
from qosgate.policy.schema import Exemption, LabelSelector, Match, Override, PolicyDocument, RuleName, Runtime
from qosgate.policy.selectors import selects
from qosgate.policy.settings import contradictions, with_overrides

Matcher = TypeVar("Matcher", Override, Exemption)
_Labels = tuple[tuple[str, str], ...]
_Indexes = tuple[int, ...]
_Subject = tuple[str, _Labels, _Labels, str, date]
"""All that a `match` can ask: the namespace, its labels, the pod's labels, its priority class, and the day."""

_OTHER_VALUE = "(other)"  # No label can have it.


class PodPolicy:
    """The policy as it applies to one pod."""

    def __init__(self, policy: "Policy", overrides: _Indexes, exemptions: _Indexes, today: date) -> None:
        self.overrides = [policy.overrides[index] for index in overrides]
        settings = with_overrides(policy.document, self.overrides)
        self.mode, self.rules = settings.mode, settings.rules
        self.conflict = next((each.message for each in contradictions(self.rules)), None)
        self._policy = policy
        self._live = {
            index: each for index in exemptions if today < ((each := policy.exemptions[index]).expires or date.max)
        }
        self.exemptions = list(self._live.values())
        self.expired = [policy.exemptions[index] for index in exemptions if index not in self._live]
        self._for_whole_pod = {
            rule: each for each in reversed(self.exemptions) if not each.match.picks_containers for rule in each.rules
        }

    def exemption(self, rule: RuleName, block: Block | None) -> Exemption | None:
        if not self._live:
            return None
        if rule in self._for_whole_pod or block is None or block.container is None:
            return self._for_whole_pod.get(rule)
        for index in self._policy.picking[block.container.name, block.container.image]:
            if index in self._live and rule in self._live[index].rules:
                return self._live[index]
        return None

    def runtime_of(self, image: str) -> Runtime | None:
        for each in self.rules.runtimes.images:
            if fnmatchcase(image, each.image):
                return each.runtime
        return None


class Policy:
    """A checked policy, ready to be matched against pods."""

    def __init__(self, document: PolicyDocument) -> None:
        self.document = document
        self.hash = hashlib.sha256(json.dumps(document.spelled_out(), sort_keys=True).encode()).hexdigest()[:12]
        self.excluded_namespaces = frozenset(document.excluded_namespaces)
        self.overrides = _named("overrides", document.overrides)
        self.exemptions = _named("exemptions", document.exemptions)
        self.picking = Memo(self._exemptions_picking, max_bytes=1 << 21)
        """By a container's name and image, the exemptions that single it out."""
        # Quick to look for, and it rules out nearly every container.
        self._literals = [
            (_longest_literal(glob), index)
            for index, each in enumerate(self.exemptions)
            for glob in each.match.containers or each.match.images or ()
        ]
        self._matches = [each.match for each in self.overrides] + [each.match for each in self.exemptions]
        for match in self._matches:
            for glob in match.namespaces or ():
                fnmatchcase("", glob)  # Compiles it, which would otherwise hold up the first review.
        self._namespace_values = _named_values(match.namespace_selector for match in self._matches)
        self._pod_values = _named_values(match.pod_selector for match in self._matches)
        self._by_subject = Memo(self._match, max_bytes=1 << 21)
        # Subjects that match the same entries share one, for as long as any of them is remembered.
        self._by_entries: WeakValueDictionary[object, PodPolicy] = WeakValueDictionary()

    def for_pod(self, pod: Pod, namespace: str, labels: Mapping[str, str] | None, today: date) -> PodPolicy:
        """`labels` are the namespace's. If they are not known, it is taken to have only its name."""
        if not self._matches:
            return self._by_subject["", (), (), "", today]
        namespace_labels = _telling({NAME_LABEL: namespace} if labels is None else labels, self._namespace_values)
        pod_labels = _telling(pod.metadata.labels, self._pod_values)
        return self._by_subject[namespace, namespace_labels, pod_labels, pod.spec.priority_class_name, today]

    def possible_labels(self, pod: Pod, namespace: str) -> Iterator[dict[str, str]]:
        """Every labelling of the namespace that could make a difference to this pod."""
        named = _named_values(
            match.namespace_selector
            for match in self._matches
            if _matches_pod(match, namespace, pod.metadata.labels, pod.spec.priority_class_name)
        )
        named.pop(NAME_LABEL, None)
        for values in product(*([None, _OTHER_VALUE, *sorted(each)] for each in named.values())):
            labels = {key: value for key, value in zip(named, values, strict=True) if value is not None}
            yield {**labels, NAME_LABEL: namespace}

    def excluding(self, namespace: str) -> "Policy":
        excluded = [*self.document.excluded_namespaces, namespace]
        return Policy(self.document.model_copy(update={"excluded_namespaces": excluded}))

    def with_rules(self, changes: Iterable[dict[str, Any]]) -> "Policy":
        """Each is laid over the rules of every pod."""
        overrides = [*self.document.overrides, *(Override(rules=each) for each in changes)]
        return Policy(self.document.model_copy(update={"overrides": overrides}))

    def _match(self, subject: _Subject) -> PodPolicy:
        namespace, namespace_pairs, pod_pairs, priority_class, today = subject
        namespace_labels, pod_labels = dict(namespace_pairs), dict(pod_pairs)

        def matching(entries: Sequence[Override | Exemption]) -> _Indexes:
            return tuple(
                index
                for index, entry in enumerate(entries)
                if selects(entry.match.namespace_selector, namespace_labels)
                and _matches_pod(entry.match, namespace, pod_labels, priority_class)
            )

        entries = matching(self.overrides), matching(self.exemptions), today
        return self._by_entries.get(entries) or self._by_entries.setdefault(entries, PodPolicy(self, *entries))

    def _exemptions_picking(self, container: tuple[str, str]) -> _Indexes:
        name, image = container
        text = f"{name} {image}"
        matches = {index: self.exemptions[index].match for literal, index in self._literals if literal in text}
        return tuple(
            index for index, each in matches.items() if _globs(each.containers, name) and _globs(each.images, image)
        )


def _longest_literal(glob: str) -> str:
    return "" if "[" in glob else max(re.split(r"[*?]", glob), key=len)


def _named(key: str, entries: list[Matcher]) -> list[Matcher]:
    return [
        entry if entry.name else entry.model_copy(update={"name": f"{key}[{index}]"})
        for index, entry in enumerate(entries)
    ]


def _named_values(selectors: Iterable[LabelSelector | None]) -> dict[str, set[str]]:
    """The label keys that these selectors ask about, each with the values that they name."""
    named: dict[str, set[str]] = {}
    for selector in filter(None, selectors):
        for key, value in selector.match_labels.items():
            named.setdefault(key, set()).add(value)
        for each in selector.match_expressions:
            named.setdefault(each.key, set()).update(each.values)
    return named


def _telling(labels: Mapping[str, str], named: dict[str, set[str]]) -> _Labels:
    """All values that no selector names are alike, so most pods share an answer."""
    return tuple(
        [(key, value if value in named[key] else _OTHER_VALUE) for key, value in labels.items() if key in named]
    )


def _matches_pod(match: Match, namespace: str, labels: Mapping[str, str], priority_class: str) -> bool:
    """Every key but `namespaceSelector`."""
    return (
        selects(match.pod_selector, labels)
        and (match.priority_classes is None or priority_class in match.priority_classes)
        and _globs(match.namespaces, namespace)
    )


def _globs(globs: list[str] | None, text: str) -> bool:
    return globs is None or any(fnmatchcase(text, glob) for glob in globs)
