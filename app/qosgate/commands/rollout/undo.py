"""qosgate rollout undo, for one namespace."""

from qosgate.commands.errors import CommandError
from qosgate.commands.rollout.namespace import NamespaceRollout
from qosgate.commands.rollout.state import MODE_LABEL
from qosgate.output.terminal import count


async def undo(rollout: NamespaceRollout) -> bool:
    """Whether it ran to its end."""
    conduct, state = rollout.conduct, rollout.state
    # Where the policy has come to enforce everywhere, only a label that says so takes a namespace out.
    for label in (state.progress.previous_mode, "audit"):
        if not rollout.is_enforced(scan := await rollout.scan_under(label)):
            break
    else:
        raise await rollout.explain_how_to_honour("audit")
    patched = [row for row in scan.rows if row.patched]
    if state.label == label and not (patched or state.is_started):
        conduct.say(f"Namespace {state.name} is not enforced, and has no patched pod.")
        return True
    conduct.say(f"In namespace {state.name}:")
    if state.label != label:
        conduct.say(f"  label    {MODE_LABEL}={label}." if label else f"  unlabel  {MODE_LABEL}.")
    still_enforced = {
        row.name: "an override enforces it whatever the label"
        for row in patched
        if row.preview.decision.mode == "enforce"
    }
    restarts = await rollout.sort_out(patched, still_enforced)
    if conduct.is_dry_run or not conduct.confirm():
        return conduct.is_dry_run

    await state.set_label(label)
    if restarts and not await rollout.await_webhook(restarts[0], is_patching=False):
        raise CommandError(f"The webhook still patches pods in {state.name}, so nothing was restarted. Check its log.")
    if failed := await rollout.restart_in_waves(restarts, unstick=True):
        for restart, trouble in failed:
            conduct.say(f"{restart.name} fails with its limits: {trouble}. Look into it, and then run this again.")
        return False
    await state.clear()
    conduct.say(
        f"Namespace {state.name} is no longer enforced, and {count(len(restarts), 'workload')} got the limits back."
    )
    return True
