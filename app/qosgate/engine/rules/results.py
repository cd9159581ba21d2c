"""What a rule returns."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Literal

import msgspec

from qosgate.engine.reasons import Explanation, Reason
from qosgate.kube.blocks import Block, Section, ValueKey, value_name
from qosgate.kube.pod import CPU
from qosgate.kube.quantity import Quantity

Action = Literal["warn", "deny"]


class Proposal(msgspec.Struct, frozen=True, gc=False):
    """Values that a rule would like one resource to have. The engine decides whether they are harmless."""

    key: str
    """The key that asks for it, within the rule's settings."""
    section: Section
    resource: str
    values: Mapping[str | None, Quantity | None]
    """By the block's name. None removes the value."""

    def changes_cpu_limits(self, blocks: Sequence[Block]) -> bool:
        is_about_them = self.section == "limits" and self.resource == CPU
        return is_about_them and any(block.limits.get(CPU) for block in blocks if block.name in self.values)


class Violation(msgspec.Struct, frozen=True, gc=False):
    key: str | None
    """The key that is broken, within the rule's settings."""
    action: Action
    block: Block | None
    explanation: Explanation
    about: ValueKey | None = None
    distance: int | Fraction = 1
    """How far the value is from passing, so that two violations can be compared."""


def missing(key: str, action: Action, block: Block, section: Section, resource: str) -> Violation:
    """Zero counts as missing."""
    explain = Reason.ZERO.explain if resource in block.section(section) else Reason.MISSING.explain
    explanation = explain(value=value_name(section, resource), field=f"resources.{section}.{resource}")
    return Violation(key, action, block, explanation, (section, resource))
