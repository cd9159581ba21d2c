"""One pod on its way through the rules, and the few things that a rule can do to it."""

from typing import Literal, NamedTuple

from qosgate.pods.blocks import Block, Section, pod_level
from qosgate.pods.namespace import NamespaceFacts
from qosgate.pods.pod import Pod
from qosgate.pods.quantity import Quantity
from qosgate.policy.decision import Change, EnvChange, Finding, Outcome, ResourceChange, quoted
from qosgate.policy.matching import Terms
from qosgate.policy.schema import RuleName


class Obstacle(NamedTuple):
    """Why a change that the policy asks for is not made."""

    reason: str
    explanation: str
    """What is in the way, and the change that would release the pod."""
    setting: str | None = None


class Evaluation:
    __slots__ = (
        "blocks",
        "changes",
        "containers",
        "findings",
        "hold",
        "namespace",
        "owed_pins",
        "pod",
        "pod_level",
        "previous",
        "rules",
        "terms",
    )

    def __init__(
        self,
        pod: Pod,
        blocks: list[Block],
        terms: Terms,
        namespace: NamespaceFacts,
        previous: dict[str | None, Block] | None,
    ) -> None:
        self.pod = pod
        self.blocks = blocks
        self.pod_level = pod_level(blocks)
        self.containers = blocks[:-1] if self.pod_level else blocks
        self.terms = terms
        self.rules = terms.rules
        self.namespace = namespace
        self.hold: Obstacle | None = None
        """If set, why no change at all can be made."""
        self.previous = previous
        """In a resize, the running pod's blocks by name."""
        self.owed_pins: list[EnvChange] = []
        self.changes: list[Change] = []
        self.findings: list[Finding] = []

    def report(
        self, rule: RuleName, outcome: Outcome, reason: str, block: Block | None, text: str, setting: str | None
    ) -> None:
        if block is None:
            self.findings.append(Finding(rule, outcome, reason, None, text, setting))
        else:
            self.findings.append(Finding(rule, outcome, reason, block.name, f"{block.title}: {text}", setting))

    def waived(self, rule: RuleName, block: Block | None, what: str) -> bool:
        """Whether an exemption covers `what`, which the rule was about to act on. If so, that is reported."""
        exemption = self.terms.exemption(rule, block)
        if exemption is None:
            return False
        why = f", because {quoted(exemption.reason)}" if exemption.reason else ""
        until = f", until {exemption.expires}" if exemption.expires else ""
        text = f"{what} is exempt under {quoted(exemption.name)}{why}{until}"
        self.report(rule, "exempt", "exemption", block, text, "exemptions")
        return True

    def object_to(
        self,
        rule: RuleName,
        key: str,
        action: Literal["warn", "deny"],
        reason: str,
        block: Block | None,
        problem: str,
        remedy: str,
    ) -> None:
        if not self.waived(rule, block, problem):
            setting = f"rules.{rule}.{key}"
            outcome: Outcome = "denied" if action == "deny" else "warned"
            self.report(rule, outcome, reason, block, f"{problem}; {remedy} ({setting})", setting)

    def keep(self, rule: RuleName, block: Block, what: str, obstacles: list[Obstacle]) -> None:
        for reason, explanation, setting in obstacles:
            self.report(rule, "kept", reason, block, f"{what}: {explanation}", setting)

    def change(self, block: Block, section: Section, resource: str, value: Quantity | None) -> None:
        self.changes.append(ResourceChange(block, section, resource, block.section(section).get(resource), value))
        block.put(section, resource, value)
