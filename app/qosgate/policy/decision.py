"""What the engine concludes about a pod. Patches, edits, warnings, metrics and reports all render this."""

import json
from collections.abc import Sequence
from typing import Literal

import msgspec

from qosgate.pods.blocks import Block, Section
from qosgate.pods.pod import ResourceFieldRef
from qosgate.pods.qos import QosClass
from qosgate.pods.quantity import Quantity
from qosgate.policy.matching import Terms
from qosgate.policy.schema import Mode

Outcome = Literal["changed", "kept", "warned", "denied", "exempt"]

RESOURCE_NAMES = {"cpu": "CPU", "memory": "memory"}
_QUOTED_CHARACTERS = 80


class Finding(msgspec.Struct, frozen=True, gc=False):
    rule: str
    outcome: Outcome
    reason: str
    """From a fixed set, so that it can label a metric."""
    container: str | None
    message: str
    setting: str | None = None
    """The key of the policy that decides it."""


class ResourceChange(msgspec.Struct, frozen=True, gc=False):
    block: Block
    section: Section
    resource: str
    old: Quantity | None
    new: Quantity | None


class EnvChange(msgspec.Struct, frozen=True, gc=False):
    block: Block
    name: str
    value: str
    index: int | None = None
    """The entry that is rewritten, or None for a new one at the end."""
    prefix: str = ""
    """What was put in front of a literal value."""
    resolved: ResourceFieldRef | None = None
    """The reference that the value stands in for."""


Change = ResourceChange | EnvChange


class Decision(msgspec.Struct, frozen=True, gc=False):
    """What enforcing would do. Whether it is done is up to the caller, by `mode`."""

    terms: Terms
    qos_before: QosClass
    qos_after: QosClass
    blocks: Sequence[Block]
    """The pod's resources with the changes made."""
    changes: Sequence[Change]
    findings: Sequence[Finding]
    invalid: bool = False
    """The API server will refuse the pod by itself."""

    @property
    def mode(self) -> Mode:
        return self.terms.mode

    @property
    def denials(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.outcome == "denied"]


def quoted(text: str) -> str:
    """Somebody's text, fit for a one-line message."""
    return json.dumps(text if len(text) <= _QUOTED_CHARACTERS else f"{text[:_QUOTED_CHARACTERS]}...")
