"""Which rules a pod's resources break, and which of them a change makes worse."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from qosgate.engine.facts import Facts
from qosgate.engine.findings import Finding, Outcome, finding
from qosgate.engine.reasons import Reason
from qosgate.engine.rules import RULES
from qosgate.engine.rules.results import Violation
from qosgate.formats.text import quoted
from qosgate.kube.blocks import Block
from qosgate.policy.matching import PodPolicy
from qosgate.policy.schema import RuleName, Rules


class Broken(NamedTuple):
    rule: RuleName
    violation: Violation

    @property
    def setting(self) -> str | None:
        return self.violation.key and f"rules.{self.rule}.{self.violation.key}"

    @property
    def subject(self) -> tuple[object, ...]:
        """What it is about, whatever the values."""
        violation = self.violation
        return self.rule, violation.key, violation.about, violation.block and violation.block.name


def broken_rules(rules: Rules, blocks: Sequence[Block], facts: Facts) -> list[Broken]:
    return [Broken(rule.name, each) for rule in RULES for each in rule.check(rules, blocks, facts)]


def made_worse(rules: Rules, before: Sequence[Block], after: Sequence[Block], facts: Facts) -> list[Broken]:
    """Those that `before` did not break, or broke by less."""
    old = {each.subject: each.violation.distance for each in broken_rules(rules, before, facts)}
    return [each for each in broken_rules(rules, after, facts) if each.violation.distance > old.get(each.subject, 0)]


def findings_of(policy: PodPolicy, broken: Iterable[Broken]) -> Iterator[Finding]:
    for each in broken:
        block, explanation = each.violation.block, each.violation.explanation
        outcome: Outcome = "denied" if each.violation.action == "deny" else "warned"
        exempt = exempting(policy, each.rule, block, explanation.wording)
        yield exempt or finding(each.rule, outcome, block, explanation, each.setting, each.violation.about)


def exempting(policy: PodPolicy, rule: RuleName, block: Block | None, what: str) -> Finding | None:
    """The finding for the exemption that allows `what`, if there is one."""
    exemption = policy.exemption(rule, block)
    if exemption is None:
        return None
    name = quoted(exemption.name)
    if exemption.reason:
        name += f" ({quoted(exemption.reason)})"
    if exemption.expires:
        name += f" until {exemption.expires}"
    return finding(rule, "exempt", block, Reason.EXEMPTION.explain(what=what, name=name))
