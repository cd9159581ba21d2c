"""Which single change would let more of a pod's limits go. Each is tried on the engine, not guessed."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from qosgate.engine.decision import Decision
from qosgate.engine.evaluate import evaluate
from qosgate.engine.facts import Fact, Facts
from qosgate.kube.pod import CPU, Pod
from qosgate.policy.matching import Policy
from qosgate.policy.schema import GROUP_KIND_PATTERN, Override


class Remedies:
    def __init__(self, policy: Policy, now: datetime) -> None:
        self._policy = policy
        self._now = now
        self._variants: dict[str, Policy] = {}

    def for_pod(self, pod: Pod, decision: Decision, facts: Facts) -> Iterator[tuple[str, int]]:
        """Each change in words, and how many more of the pod's limits it would let go."""
        reasons = {each.reason.code for each in decision.findings if (each.rule, each.outcome) == ("cpuLimit", "kept")}
        trials = [
            *((words, self._variant(rules), facts) for words, rules in _settings(pod, reasons)),
            *((words, self._policy, edited) for words, edited in _cluster_changes(facts, reasons)),
        ]
        for words, policy, supposed in trials:
            if (gain := limits_left(decision) - limits_left(evaluate(pod, policy, supposed, self._now))) > 0:
                yield words, gain

    def _variant(self, rules: dict[str, Any]) -> Policy:
        if repr(rules) not in self._variants:
            document = self._policy.document
            overrides = [*document.overrides, Override(rules=rules)]
            self._variants[repr(rules)] = Policy(document.model_copy(update={"overrides": overrides}))
        return self._variants[repr(rules)]


def limits_left(decision: Decision) -> int:
    return sum(bool(block.limits.get(CPU)) for block in decision.after)


def _settings(pod: Pod, reasons: set[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    for reason, rule, key, value in (
        ("guaranteed", "cpuLimit", "guaranteed", "removeFractional"),
        ("guaranteed", "cpuLimit", "guaranteed", "remove"),
        ("opt-out", "cpuLimit", "allowOptOut", False),
        ("cannot-pin", "runtimes", "cgroup", "v1"),
        ("env-from", "runtimes", "envFrom", "pin"),
        ("unknown-runtime", "runtimes", "unknown", "pinAll"),
        ("limit-is-read", "runtimes", "pin", True),
    ):
        if reason in reasons:
            yield f"set rules.{rule}.{key} to {json.dumps(value)}", {rule: {key: value}}
    if "owner" in reasons and (owner := pod.metadata.controller) and re.fullmatch(GROUP_KIND_PATTERN, owner.group_kind):
        yield f"add {owner.group_kind} to rules.cpuLimit.owners", {"cpuLimit": {"owners": [owner.group_kind]}}
    if "runtime-class" in reasons:
        name = pod.spec.runtime_class_name
        yield f"add {name} to rules.cpuLimit.runtimeClasses", {"cpuLimit": {"runtimeClasses": [name]}}


def _cluster_changes(facts: Facts, reasons: set[str]) -> Iterator[tuple[str, Facts]]:
    quotas, limit_ranges = facts.quotas.value, facts.limit_ranges.value
    for quota in quotas if "quota" in reasons else ():
        rest = replace(facts, quotas=Fact([each for each in quotas if each is not quota]))
        yield f"remove limits.cpu from ResourceQuota {facts.namespace}/{quota.metadata.name}", rest
    for limit_range in limit_ranges if "limit-range" in reasons else ():
        rest = replace(facts, limit_ranges=Fact([each for each in limit_ranges if each is not limit_range]))
        yield (
            f"remove max.cpu and maxLimitRequestRatio.cpu from LimitRange {facts.namespace}/{limit_range.metadata.name}",
            rest,
        )
