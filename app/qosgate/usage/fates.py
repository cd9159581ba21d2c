"""What the policy does to one container's CPU limit, in a few words and at length."""

from collections.abc import Sequence
from typing import NamedTuple

from qosgate.engine.changes import Ceiling
from qosgate.engine.decision import LimitFate
from qosgate.engine.findings import Finding
from qosgate.engine.reasons import Reason
from qosgate.kube.blocks import Block
from qosgate.kube.pod import CPU
from qosgate.kube.quantity import UNIT
from qosgate.preview.workload import Preview


class Fate(NamedTuple):
    step: LimitFate | None
    """None with no limit."""
    words: str
    why_kept: Sequence[str] = ()
    """Each a sentence with its remedy."""
    raised_from: float | None = None
    """In cores, once the limit in force is the raised one."""
    reasons: str = ""
    """Why it is kept."""


def fate_of(preview: Preview, block: Block, limit: float | None) -> Fate:
    """`limit` is the one in force, in cores."""
    decision, owner = preview.decision, block.name if block.limits.get(CPU) else None
    if not limit or (step := decision.limit_fates().get(owner)) is None:
        return Fate(None, "no limit")
    if ceiling := decision.raised.get(owner):
        authors = ceiling.authors / UNIT
        if limit > authors:
            return Fate(step, "limit raised", _why_raised(ceiling, f"is raised from {ceiling.authors}"), authors)
        return Fate(step, "would be raised", _why_raised(ceiling, "would be raised"))
    if step == "removed":
        return Fate(step, "would be removed")
    if not (findings := _findings_about_limit(preview, block)):
        action = decision.policy.rules.cpu_limit.action
        why = f'It keeps its limit, since rules.cpuLimit.action is "{action}". To remove it, set that to "remove".'
        return Fate(step, f"kept: cpuLimit.action is {action}", [why], reasons=action)
    outcome = "denied" if findings[0].outcome == "denied" else "kept"
    reasons = ", ".join(dict.fromkeys(each.reason.code for each in findings))
    return Fate(step, f"{outcome}: {reasons}", list(map(_sentence, findings)), reasons=reasons)


def _findings_about_limit(preview: Preview, block: Block) -> list[Finding]:
    """A container with no limit of its own shares the fate of the pod's."""
    names = {block.name} if block.limits.get(CPU) else {block.name, None}
    return [
        each
        for each in preview.decision.findings
        if (each.rule == "cpuLimit" and each.container in names) or each.rule == "policy"
    ]


def _why_raised(ceiling: Ceiling, what: str) -> list[str]:
    obstacles = [f"Its limit {what}, and not removed: {each.wording}. {each.remedy}." for each in ceiling.obstacles]
    return obstacles or [f"Its limit {what}."]


def _sentence(finding: Finding) -> str:
    if finding.explanation is None:
        return finding.message[0].upper() + finding.message[1:]
    if finding.reason is Reason.EXCLUSIVE_CORES:
        # Its usual remedy would take those cores away.
        return f"It keeps its limit: {finding.explanation.wording}. For more CPU, raise its request and limit together."
    return f"It keeps its limit: {finding.cause}."
