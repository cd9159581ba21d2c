"""All that is different about resizing a running pod.

A resize answers only for what it makes worse. It is given no values, since that would undo it behind its caller's
back, and no pins, since only resources can change. A patch takes off a CPU limit that the running pod lacks, or gives
a patched pod its own back where the resize would otherwise be rejected, or capped by a LimitRange's default.
No limit is raised here: one that somebody sets is theirs.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from qosgate.engine.ceiling import Span, ceilings
from qosgate.engine.changes import Ceiling, ResourceChange
from qosgate.engine.decision import Decision
from qosgate.engine.draft import Draft
from qosgate.engine.evaluate import why_skipped
from qosgate.engine.facts import Facts
from qosgate.engine.findings import Finding, finding
from qosgate.engine.in_place import within_the_class
from qosgate.engine.keep_checks import recent_refusal
from qosgate.engine.limits import change_limits
from qosgate.engine.quota_file import mounted_file
from qosgate.engine.raises import Raises, read_raises
from qosgate.engine.reasons import Reason
from qosgate.engine.reinvocation import Limits, limit_to_put_back
from qosgate.engine.rules.results import Proposal
from qosgate.engine.stage import Stage
from qosgate.engine.violations import made_worse
from qosgate.kube.blocks import Block, blocks_of, with_values
from qosgate.kube.limitrange import LimitRange, supplier_of_limit
from qosgate.kube.pod import CPU, Pod
from qosgate.kube.qos import QosClass, qos_class
from qosgate.kube.quantity import Quantity
from qosgate.policy.matching import Policy
from qosgate.policy.schema import Rules


def evaluate_resize(
    pod: Pod, running: Pod, policy: Policy, facts: Facts, now: datetime, stage: Stage = Stage.RESIZE
) -> Decision:
    """Decide what enforcing the policy does to a resize from `running` to `pod`."""
    before, blocks = blocks_of(running.spec), blocks_of(pod.spec)
    limited = {block.name for block in before if CPU in block.limits}
    new_limits = [block for block in blocks if block.name not in limited and block.limits.get(CPU)]
    # The API server fills in a LimitRange's default on any resize, even below the request. Nobody asked for it.
    refilled = {
        block.name: supplier
        for block in new_limits
        if (supplier := supplier_of_limit(block, CPU, facts.limit_ranges.value))
    }
    draft = Draft(pod, blocks, policy, facts, now, stage)
    if why := why_skipped(_without_limits(blocks, refilled), policy, facts, stage):
        return draft.skip(why)

    action = draft.rules.cpu_limit.action
    unwanted = [
        block.name for block in new_limits if action == "remove" or (action == "forbid" and block.name in refilled)
    ]
    if unwanted:
        proposal = Proposal("action", "limits", CPU, dict.fromkeys(unwanted))
        change_limits(draft, "cpuLimit", proposal)
        draft.changes = [
            replace(change, limit_range=refilled[change.block.name].metadata.name)
            if change.block.name in refilled
            else change
            for change in draft.changes
        ]
    draft.remarks += _outgrown_quotas(before, _without_limits(blocks, refilled))
    asked = _without_limits(draft.blocks, refilled) if action == "forbid" else draft.blocks
    return draft.decide(lambda: made_worse(_warning_instead_of_raising(draft.rules), before, asked, facts))


def restoring_changes(
    running: Pod, decision: Decision, removed: Limits, facts: Facts, now: datetime
) -> list[ResourceChange]:
    """Keeps a patched pod resizable. In any mode, since the need comes from an earlier patch.

    `decision` is about the resize, and `removed` is from the running pod's record.
    """
    before, rules = blocks_of(running.spec), decision.policy.rules
    removed = {each.name: removed[each.name] for each in before if each.name in removed and CPU not in each.limits}
    resized = decision.after if decision.mode == "enforce" else decision.before
    refills = _refills_of_init_containers(resized, removed, facts)
    if decision.mode == "enforce" and rules.cpu_limit.action == "forbid":
        return refills
    blocks = with_values(resized, "limits", CPU, dict.fromkeys(each.block.name for each in refills))
    qos, is_refused = qos_class(before), recent_refusal(running, rules.cpu_limit, facts, now) is not None
    changes = _restored_limits(blocks, removed, facts, is_demanded=is_refused or _needs_limits(running, qos, facts))
    changes += _lowered_limits(before, blocks, read_raises(running), rules, facts, is_refused=is_refused)
    changes = within_the_class(before, blocks, changes)
    result = with_values(blocks, "limits", CPU, {each.block.name: each.new for each in changes})
    if any(each.refusing_key(result, CPU) for each in facts.limit_ranges.value):
        return refills
    return refills + [each for each in changes if each.new != each.old]


def _outgrown_quotas(before: Sequence[Block], after: Sequence[Block]) -> Iterator[Finding]:
    """A mounted file never changes in a running pod."""

    def size(block: Block) -> int:
        return max(block.requests.get(CPU, 0), block.limits.get(CPU, 0))

    olds = {block.name: block for block in before}
    for block in after:
        if block.container and (file := mounted_file(block.container)) and (old := olds.get(block.name)):
            asks_for_more = block.requests.get(CPU, 0) > max(file.cpu, old.requests.get(CPU, 0))
            if asks_for_more or size(block) > max(file.cpu, size(old)):
                yield finding("runtimes", "warned", block, Reason.OUTGROWN.explain(quota=file.cpu))


def _without_limits(blocks: Sequence[Block], refilled: dict[str | None, LimitRange]) -> Sequence[Block]:
    return with_values(blocks, "limits", CPU, dict.fromkeys(refilled))


def _warning_instead_of_raising(rules: Rules) -> Rules:
    if rules.memory_limit.equals_request != "raiseRequest":
        return rules
    return rules.model_copy(update={"memory_limit": rules.memory_limit.model_copy(update={"equals_request": "warn"})})


def _refills_of_init_containers(resized: Sequence[Block], removed: Limits, facts: Facts) -> list[ResourceChange]:
    """One that is no sidecar cannot be resized, so the API server would reject the default that it has filled in."""
    return [
        ResourceChange(block, "limits", CPU, block.limits[CPU], None, "cpuLimit", limit_range=supplier.metadata.name)
        for block in resized
        if block.role == "init container"
        and block.name in removed
        and (supplier := supplier_of_limit(block, CPU, facts.limit_ranges.value))
    ]


def _needs_limits(pod: Pod, qos: QosClass, facts: Facts) -> bool:
    return any(each.keys_needing_limit(CPU) for each in facts.limit_ranges.value) or any(
        each.counts("limits", CPU) and each.covers(pod.spec, qos) for each in facts.quotas.value
    )


def _restored_limits(
    resized: Sequence[Block], removed: Limits, facts: Facts, *, is_demanded: bool
) -> list[ResourceChange]:
    not_the_authors = facts.default_limits | ({None} if is_demanded else set())
    return [
        ResourceChange(
            block, "limits", CPU, limit, limit_to_put_back(block, removed[block.name]), "cpuLimit", is_restored=True
        )
        for block in resized
        if block.name in removed and block.is_resizable and (limit := block.limits.get(CPU)) in not_the_authors
    ]


def _lowered_limits(
    before: Sequence[Block], resized: Sequence[Block], raises: Raises, rules: Rules, facts: Facts, *, is_refused: bool
) -> list[ResourceChange]:
    """A raised limit that the resize leaves alone must not get it refused, as by a ratio when the request falls."""
    running, spans = {block.name: block.limits.get(CPU) for block in before}, {}
    for block in resized:
        earlier, limit = raises.get(block.name), block.limits.get(CPU)
        if (
            earlier
            and limit
            and limit == running.get(block.name)
            and earlier.old < limit <= earlier.new
            and block.is_resizable
        ):
            least = limit_to_put_back(block, earlier.old)
            spans[block.name] = Span(least, least if is_refused else limit)
    found = ceilings(resized, spans, rules, facts, None) if spans else {}
    return [
        ResourceChange(
            block,
            "limits",
            CPU,
            block.limits[CPU],
            Quantity(bound.most),
            "cpuLimit",
            ceiling=Ceiling(raises[block.name].old, bound.name),
        )
        for block in resized
        if (bound := found.get(block.name))
    ]
