"""qosgate rollout start, for one namespace."""

import json

from qosgate.commands.errors import CommandError
from qosgate.commands.rollout.namespace import NamespaceRollout
from qosgate.commands.rollout.restarting import Restart
from qosgate.commands.rollout.state import MODE_LABEL
from qosgate.commands.scan import try_patches
from qosgate.engine.keep_checks import OPT_OUT_ANNOTATION
from qosgate.engine.reasons import Reason
from qosgate.formats.text import quoted
from qosgate.output.terminal import command_line
from qosgate.patching.record import is_patched
from qosgate.preview.scan import ClusterScan, LimitCount, ScannedWorkload, by_workload

_OPT_OUT_REASON = "It failed without its limit in qosgate rollout."


async def start(rollout: NamespaceRollout) -> bool:
    """Whether it ran to its end."""
    conduct, state = rollout.conduct, rollout.state
    scan = await rollout.scan_under("enforce")
    if not rollout.is_enforced(scan):
        if override := rollout.overruling_override(scan):
            conduct.say(f"Namespace {state.name} is left, since the override {quoted(override)} overrules the label.")
            return True
        raise await rollout.explain_how_to_honour("enforce")
    rows = [row for row in scan.rows if row.preview.decision.mode == "enforce"]
    if (obstacles := await _check_admission(rollout, scan, rows)) is None:
        return False
    # A workload of an interrupted run is watched again, unless that run never got to restart it.
    interrupted = [row for row in rows if row.name in state.progress.watching and _was_restarted(row)]
    resumed = [first for first, *_ in by_workload(interrupted)]
    waiting = [row for row in rows if row.unpatched and row not in interrupted]
    if state.label == "enforce" and not (waiting or resumed):
        conduct.say(f"Namespace {state.name} is enforced, and has nothing to restart.")
        return True
    conduct.say(f"In namespace {state.name}:")
    if state.label != "enforce":
        conduct.say(f"  label    {MODE_LABEL}=enforce, so that all its new pods are patched.")
    for row in resumed:
        conduct.say(f"  watch    {row.name}, which an earlier run restarted.")
    unsettled = {row.name: "it is not fully available" for row in waiting if not _is_settled(row)}
    restarts = await rollout.sort_out(waiting, unsettled | obstacles)
    if conduct.is_dry_run or not conduct.confirm():
        return conduct.is_dry_run

    earlier_label = state.label
    await state.set_label("enforce")
    if restarts and not await rollout.await_webhook(restarts[0], is_patching=True):
        await state.set_label(earlier_label)
        raise CommandError(
            f"The webhook does not patch pods in {state.name}, so the label is as it was. Check its log."
        )
    watched = [Restart(rollout.client, row.live, conduct.pace, conduct.say) for row in resumed]
    for each in watched:
        await each.take_baseline(lambda pod: not is_patched(pod))
    failed = await rollout.restart_in_waves(restarts, watched)
    for restart, trouble in failed:
        await _put_back(rollout, next(row for row in rows if row.live is restart.live), restart, trouble)
    if failed:
        conduct.say("The rollout has stopped. To go on with the other workloads:")
        options = rollout.inputs.policy_options + rollout.inputs.cluster_options(rollout.client)
        conduct.show(command_line("qosgate", "rollout", "start", "-n", state.name, *options))
        return False
    limits = sum((row.limits for row in (await rollout.scan_under("enforce")).rows), LimitCount())
    raised = f" and {limits.raised:,} raised" if limits.raised else ""
    outcome = f"{limits.gone:,} of its {limits.total:,} CPU limits are gone{raised}"
    conduct.say(f"Namespace {state.name} is enforced, and {outcome}. Commit its label.")
    return True


async def _check_admission(
    rollout: NamespaceRollout, scan: ClusterScan, rows: list[ScannedWorkload]
) -> dict[str, str] | None:
    """None if the label would get some workload's pods refused. Otherwise those that are refused either way."""
    facts = scan.snapshot.facts(rollout.state.name)
    trials = [(row, facts) for row in rows if row.preview.decision.changes and row.preview.allowed]
    findings = await try_patches(rollout.client, rollout.inputs, scan, trials)
    refused = [(row, each) for row in rows for each in row.preview.decision.denials]
    refused += [(row, each) for row, each in findings if each.outcome == "denied"]
    if refused:
        rollout.conduct.say(f"Nothing was changed in {rollout.state.name}, since these would get no new pods:")
        for row, finding in refused:
            rollout.conduct.say(f"  {row.name}: {finding.message}")
        return None
    hopeless = (Reason.REJECTED_IN_DRY_RUN, Reason.PATCH_UNDONE)
    return {row.name: each.cause for row, each in findings if each.reason in hopeless}


async def _put_back(rollout: NamespaceRollout, row: ScannedWorkload, restart: Restart, trouble: str) -> None:
    conduct, state, kind = rollout.conduct, rollout.state, row.preview.workload.kind
    conduct.say(f"{restart.name} failed: {trouble}. Putting it back.")
    decision = row.preview.decision
    # The opt-out keeps only CPU limits, and reaches an Argo Rollout's pods only through a whole release.
    only_loses_limits = all(
        each.rule in ("cpuLimit", "runtimes") for each in decision.findings if each.outcome == "changed"
    )
    can_opt_out = decision.policy.rules.cpu_limit.allow_opt_out and only_loses_limits and kind != "Rollout"
    if not can_opt_out:
        await state.set_label(state.progress.previous_mode)
        conduct.say(f"It cannot opt out by itself, so the label of {state.name} is as it was before the rollout.")
        if not await rollout.await_webhook(restart, is_patching=False):
            raise CommandError(f"The policy still enforces in {state.name}. Exempt {restart.name}, and restart it.")
    await restart.begin({OPT_OUT_ANNOTATION: _OPT_OUT_REASON} if can_opt_out else None, unstick=True)
    state.progress.watching.remove(restart.name)
    state.progress.put_back[restart.name] = trouble
    await state.save()
    if again := await restart.watch():
        conduct.say(f"{restart.name} fails unpatched too: {again}. Look into it now.")
    else:
        conduct.say(f"{restart.name} has its limits again, and is healthy.")
    if can_opt_out:
        conduct.say("Commit this under spec.template.metadata.annotations, or the next sync may undo it:")
        conduct.show(f"  {OPT_OUT_ANNOTATION}: {json.dumps(_OPT_OUT_REASON)}")
    else:
        conduct.say(f"Commit an exemption for {restart.name} in the policy before you go on.")


def _is_settled(row: ScannedWorkload) -> bool:
    return row.live.controller is not None and row.live.controller.is_settled


def _was_restarted(row: ScannedWorkload) -> bool:
    return bool(row.patched) or not _is_settled(row)
