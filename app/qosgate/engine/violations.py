"""Which rules a pod's resources break, and which of them a change makes worse."""

from collections.abc import Sequence
from typing import NamedTuple

from qosgate.engine.facts import Facts
from qosgate.engine.rules import CHECKING
from qosgate.engine.rules.results import Violation
from qosgate.kube.blocks import Block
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
        return self.rule, violation.key, violation.resource, violation.block and violation.block.name


def broken_rules(rules: Rules, blocks: Sequence[Block], facts: Facts) -> list[Broken]:
    return [
        Broken(name, each) for name, field, check in CHECKING for each in check(getattr(rules, field), blocks, facts)
    ]


def made_worse(rules: Rules, before: Sequence[Block], after: Sequence[Block], facts: Facts) -> list[Broken]:
    """Those that `before` did not break, or broke by less."""
    old = {each.subject: each.violation.distance for each in broken_rules(rules, before, facts)}
    return [each for each in broken_rules(rules, after, facts) if each.violation.distance > old.get(each.subject, 0)]
