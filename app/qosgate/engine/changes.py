"""What is done to a pod, and the one place that puts it into words."""

from collections.abc import Iterable, Iterator

import msgspec

from qosgate.engine.findings import Finding, finding
from qosgate.engine.reasons import Explanation, Reason
from qosgate.formats.text import quoted
from qosgate.kube.blocks import Block, Section, value_name
from qosgate.kube.pod import CPU, ResourceFieldRef
from qosgate.kube.quantity import Quantity


class ResourceChange(msgspec.Struct, frozen=True, gc=False):
    block: Block
    section: Section
    resource: str
    old: Quantity | None
    new: Quantity | None
    rule: str = ""
    key: str = ""
    """The rule and its key that ask for the change. With none, there is nothing to report."""
    limit_range: str = ""
    """The LimitRange that filled in the old value, where it is known that nobody asked for it."""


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


def describe(changes: Iterable[Change]) -> Iterator[Finding]:
    """Give a finding for each changed value, and one for each container's pins."""
    pins: dict[str | None, list[EnvChange]] = {}
    for change in changes:
        if isinstance(change, EnvChange):
            pins.setdefault(change.block.name, []).append(change)
        elif change.rule:
            yield finding(change.rule, "changed", change.block, _explain(change), f"rules.{change.rule}.{change.key}")
    for own in pins.values():
        explanation = Reason.PINNED.explain(pins=", ".join([_pin(each) for each in own]))
        yield finding("runtimes", "changed", own[0].block, explanation, "rules.runtimes.pin")


def _explain(change: ResourceChange) -> Explanation:
    if change.limit_range:
        return Reason.DEFAULT_REMOVED.explain(limit=change.old, name=quoted(change.limit_range))
    if change.new is None:
        return Reason.REMOVED.explain(limit=change.old, request=change.block.requests[CPU])
    reason = Reason.RAISED if change.old else Reason.ADDED
    return reason.explain(value=value_name(change.section, change.resource), old=change.old, amount=change.new)


def _pin(pin: EnvChange) -> str:
    # Never the whole of an extended value: the team's part of it may be secret.
    return f"{pin.prefix.strip()} in {pin.name}" if pin.prefix else f"{pin.name}={pin.value}"
