"""Which single change would release a pod's kept limits. Each is tried on the engine, not guessed."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from qosgate.pods.namespace import NamespaceFacts
from qosgate.pods.pod import CPU, Pod
from qosgate.policy.decision import Decision
from qosgate.policy.engine import evaluate
from qosgate.policy.matching import Policy
from qosgate.policy.schema import GROUP_KIND_PATTERN, Override


class Releases:
    def __init__(self, policy: Policy, now: datetime) -> None:
        self._policy = policy
        self._now = now
        self._variants: dict[str, Policy] = {}

    def for_pod(self, pod: Pod, decision: Decision, namespace: NamespaceFacts) -> Iterator[tuple[str, int]]:
        """Each change in words, and how many more of the pod's limits it would release."""
        reasons = {each.reason for each in decision.findings if (each.rule, each.outcome) == ("cpuLimit", "kept")}
        trials = [
            *((words, self._variant(rules), namespace) for words, rules in _settings(pod, reasons)),
            *((words, self._policy, facts) for words, facts in _cluster_changes(namespace, reasons)),
        ]
        for words, policy, facts in trials:
            if (released := limits_left(decision) - limits_left(evaluate(pod, policy, facts, self._now))) > 0:
                yield words, released

    def _variant(self, rules: dict[str, Any]) -> Policy:
        if repr(rules) not in self._variants:
            document = self._policy.document
            overrides = [*document.overrides, Override(rules=rules)]
            self._variants[repr(rules)] = Policy(document.model_copy(update={"overrides": overrides}))
        return self._variants[repr(rules)]


def limits_left(decision: Decision) -> int:
    return sum(bool(block.limits.get(CPU)) for block in decision.blocks)


def _settings(pod: Pod, reasons: set[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    for reason, rule, key, value in (
        ("guaranteed", "cpuLimit", "guaranteed", "removeFractional"),
        ("guaranteed", "cpuLimit", "guaranteed", "remove"),
        ("opt-out", "cpuLimit", "allowOptOut", False),
        ("env-from", "runtimes", "envFrom", "pin"),
        ("unknown-runtime", "runtimes", "unknown", "pinAll"),
        ("limit-is-read", "runtimes", "pin", True),
    ):
        if reason in reasons:
            shown = str(value).lower() if isinstance(value, bool) else value
            yield f"set rules.{rule}.{key}: {shown}", {rule: {key: value}}
    if "owner" in reasons and (owner := pod.metadata.controller) and re.fullmatch(GROUP_KIND_PATTERN, owner.group_kind):
        yield f"add {owner.group_kind} to rules.cpuLimit.owners", {"cpuLimit": {"owners": [owner.group_kind]}}
    if "runtime-class" in reasons:
        name = pod.spec.runtime_class_name
        yield f"add {name} to rules.cpuLimit.runtimeClasses", {"cpuLimit": {"runtimeClasses": [name]}}


def _cluster_changes(namespace: NamespaceFacts, reasons: set[str]) -> Iterator[tuple[str, NamespaceFacts]]:
    for quota in namespace.quotas if "quota" in reasons else ():
        rest = replace(namespace, quotas=[each for each in namespace.quotas if each is not quota])
        yield f"drop limits.cpu from ResourceQuota {namespace.name}/{quota.metadata.name}", rest
    for limit_range in namespace.limit_ranges if "limit-range" in reasons else ():
        rest = replace(namespace, limit_ranges=[each for each in namespace.limit_ranges if each is not limit_range])
        yield f"drop the CPU keys from LimitRange {namespace.name}/{limit_range.metadata.name}", rest
