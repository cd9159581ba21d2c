"""A workload's decision as the commands show it, with hints that the webhook has no business giving."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import get_args

from qosgate.pods.blocks import Section
from qosgate.pods.namespace import NamespaceFacts
from qosgate.pods.pod import COMPUTE_RESOURCES, CPU, MEMORY
from qosgate.pods.workloads import Workload
from qosgate.policy.decision import Decision, Finding, Outcome, quoted
from qosgate.policy.engine import evaluate
from qosgate.policy.matching import Policy

GRAVEST_FIRST: tuple[Outcome, ...] = ("denied", "changed", "warned", "kept", "exempt")


@dataclass(slots=True)
class Preview:
    workload: Workload
    decision: Decision
    findings: list[Finding]

    @property
    def allowed(self) -> bool:
        return self.outcome != "denied"

    @property
    def outcome(self) -> Outcome | None:
        return gravest(self.findings)

    def reaches(self, outcome: Outcome) -> bool:
        return self.outcome in GRAVEST_FIRST[: GRAVEST_FIRST.index(outcome) + 1]


def gravest(findings: Iterable[Finding]) -> Outcome | None:
    return min((finding.outcome for finding in findings), key=GRAVEST_FIRST.index, default=None)


def preview(workload: Workload, policy: Policy, namespace: NamespaceFacts, now: datetime) -> Preview:
    owner = workload.pod.metadata.controller
    decision = evaluate(workload.pod, policy, namespace, now, from_kubelet=owner is not None and owner.kind == "Node")
    findings = [*decision.findings, *_likely_typos(decision)]
    if not decision.invalid:
        findings += _other_refusals(workload, decision, namespace)
    return Preview(workload, decision, findings)


def _likely_typos(decision: Decision) -> Iterator[Finding]:
    for block in decision.blocks:
        for section in get_args(Section):
            written = getattr(block.written, section, {})
            memory, cpu = written.get(MEMORY), written.get(CPU)
            hints = []
            if memory and memory.text.endswith("m"):
                hints.append(f"memory {memory} is {memory / 1000:g} bytes; did you mean {str(memory)[:-1]}Mi?")
            if cpu and cpu.text[-1] in "ikMGTPE":
                hints.append(f"cpu {cpu} is {cpu // 1000:,} cores; did you mean {str(cpu).rstrip('ikKMGTPE')}m?")
            for hint in hints:
                yield Finding("pod", "warned", "likely-typo", block.name, f"{block.title}: {section}.{hint}")


def _other_refusals(workload: Workload, decision: Decision, namespace: NamespaceFacts) -> Iterator[Finding]:
    """What the cluster refuses with or without qosgate."""
    blocks = decision.blocks
    for resource in COMPUTE_RESOURCES:
        for limit_range in namespace.limit_ranges:
            if key := limit_range.refusing_key(blocks, resource):
                text = f"LimitRange {quoted(limit_range.metadata.name)} refuses the pod by its {key}.{resource}"
                yield Finding("pod", "warned", "refused-by-cluster", None, text)
        for quota in namespace.quotas if workload.pod.spec.resources is None else ():
            for section in get_args(Section):
                lacking = next((block for block in blocks if resource not in block.section(section)), None)
                if lacking and quota.counts(section, resource) and quota.covers(workload.pod.spec, decision.qos_after):
                    name = quoted(quota.metadata.name)
                    text = f"{lacking.title}: ResourceQuota {name} refuses the pod without {section}.{resource}"
                    yield Finding("pod", "warned", "refused-by-cluster", lacking.name, text)
