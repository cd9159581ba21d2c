"""What the engine concludes about a pod. Patches, edits, warnings, metrics and reports all render this."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Literal

import msgspec

from qosgate.engine.changes import Ceiling, Change, describe
from qosgate.engine.findings import Finding
from qosgate.engine.reasons import Reason
from qosgate.engine.violations import Broken, findings_of
from qosgate.kube.blocks import Block
from qosgate.kube.pod import CPU
from qosgate.kube.qos import QosClass
from qosgate.policy.matching import PodPolicy
from qosgate.policy.schema import Mode

LimitFate = Literal["removed", "raised", "kept"]


class Decision(msgspec.Struct, frozen=True, dict=True):
    """What enforcing would do. Whether it is done is up to the caller, by `mode`."""

    policy: PodPolicy
    before: tuple[Block, ...]
    after: tuple[Block, ...]
    qos_before: QosClass
    qos_after: QosClass
    changes: tuple[Change, ...]
    remarks: tuple[Finding, ...]
    """What was kept or left alone, and why."""
    check: Callable[[], Iterable[Broken]]
    raised: Mapping[str | None, Ceiling] = {}
    """By the block's name, the limits that end up raised, be it by this decision or by an earlier one."""

    def limit_fates(self) -> dict[str | None, LimitFate]:
        """What becomes of each CPU limit, by the block's name."""
        fates: dict[str | None, LimitFate] = {each.name: "removed" for each in self.before if each.limits.get(CPU)}
        for block in self.after:
            if block.limits.get(CPU):
                fates[block.name] = "raised" if block.name in self.raised else "kept"
        return fates

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """Checked and worded when first asked for, which the mutating call never does."""
        return (*describe(self.changes), *self.remarks, *findings_of(self.policy, self.check()))

    @property
    def mode(self) -> Mode:
        return self.policy.mode

    @property
    def denials(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.outcome == "denied"]

    @property
    def is_invalid(self) -> bool:
        """Whether the API server will reject the pod by itself."""
        return any(finding.reason is Reason.INVALID for finding in self.remarks)
