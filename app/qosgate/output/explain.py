"""One workload in depth."""

import difflib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from qosgate.engine.changes import EnvChange, MountChange, is_limit_change
from qosgate.engine.decision import Decision
from qosgate.formats.text import plural, printable, quoted
from qosgate.formats.yaml import dump_inline
from qosgate.kube.blocks import Block
from qosgate.kube.cgroup import cfs_quota_microseconds, cpu_limit_in_effect, cpu_shares, oom_score_adjustments
from qosgate.kube.pod import CPU
from qosgate.kube.qos import deciding_block, qos_class
from qosgate.kube.quantity import UNIT, Quantity
from qosgate.manifests.results import CheckResult
from qosgate.output.check import remark_json, workload_json
from qosgate.output.terminal import bold, finding_line
from qosgate.preview.workload import Preview


def explain_text(result: CheckResult, node_memory: Quantity) -> list[str]:
    return [line for each in result.previews for line in ("", *_workload_text(result, each, node_memory))][1:]


def explain_json(result: CheckResult, node_memory: Quantity) -> dict[str, Any]:
    unknown = {"mode": None} if result.is_policy_unknown else {}
    workloads = [
        _workload_json(each, node_memory) | unknown | {"told": result.told.get(str(each.workload), [])}
        for each in result.previews
    ]
    return {"version": 1, "workloads": workloads, "unread": list(map(remark_json, result.unread))}


def _workload_text(result: CheckResult, preview: Preview, node_memory: Quantity) -> list[str]:
    workload, decision = preview.workload, preview.decision
    where = f" ({workload.file}:{workload.line})" if workload.file else ""
    lines = [bold(f"{workload}{where}"), "", bold("QoS class"), printable(f"  now       {_why_class(decision.before)}")]
    if decision.changes:
        lines.append(printable(f"  enforced  {_why_class(decision.after)}"))
    changed = {each.block.name for each in decision.changes if is_limit_change(each)}
    for block, numbers in _numbers(preview, node_memory):
        lines += ["", bold(block.title[0].upper() + block.title[1:]), *_in_words(block, numbers, node_memory)]
        if (ceiling := decision.raised.get(block.name)) and block.name not in changed:
            why = "".join(f" It is not removed: {each.wording}. {each.remedy}." for each in ceiling.obstacles)
            lines.append(printable(f"  CPU limit   {block.limits[CPU]}: already raised from {ceiling.authors}.{why}"))
    if told := result.told.get(str(workload)):
        lines += ["", bold("What the webhook has said"), *(printable(f"  {each}") for each in told)]
    if result.is_policy_unknown:
        lines += ["", bold("Policy"), "  mode        unknown: the installed policy cannot be read"]
        lines += ["", bold("Findings, if the default policy were enforced")]
    else:
        lines += ["", bold("Policy"), *map(printable, _policy(decision)), "", bold("Findings, if enforced")]
    for finding in preview.findings:
        lines.append(finding_line(finding, "  "))
        if finding.setting:
            lines.append(printable(f"          decided by {_setting(decision, finding.setting)}"))
    if not preview.findings:
        lines.append("  none")
    if decision.changes:
        lines += ["", bold("Diff"), *(f"  {printable(line)}" for line in _diff(decision))]
    return lines


def _workload_json(preview: Preview, node_memory: Quantity) -> dict[str, Any]:
    policy, deciding = preview.decision.policy, deciding_block(preview.decision.before)
    return workload_json(preview) | {
        "qosDecidedBy": deciding and deciding.title,
        "containers": [{"name": block.name, **numbers} for block, numbers in _numbers(preview, node_memory)],
        "overrides": [each.name for each in policy.overrides],
        "exemptions": [each.name for each in policy.exemptions],
    }


def _why_class(blocks: Sequence[Block]) -> str:
    qos, block = qos_class(blocks), deciding_block(blocks)
    if block is None:
        return f"{qos}: " + ("every request equals its limit" if qos == "Guaranteed" else "nothing is requested")
    pairs = ", ".join(
        f"{resource} request {block.requests.get(resource) or 'none'} and limit {block.limits.get(resource) or 'none'}"
        for resource in ("cpu", "memory")
    )
    return f"{qos}, decided by {block.title}: {pairs}"


def _numbers(preview: Preview, node_memory: Quantity) -> Iterator[tuple[Block, dict[str, list[Any]]]]:
    """Each container's values as [now, enforced]."""
    stages = preview.decision.before, preview.decision.after
    scores = [
        oom_score_adjustments(blocks, preview.workload.pod.spec.priority_class_name, node_memory) for blocks in stages
    ]
    for pair in zip(*stages, strict=True):
        if pair[1].container:
            limits = [cpu_limit_in_effect(block, blocks) for block, blocks in zip(pair, stages, strict=True)]
            yield (
                pair[1],
                {
                    "cpuShares": [cpu_shares(block) for block in pair],
                    "cfsQuotaMicroseconds": [limit and cfs_quota_microseconds(limit) for limit in limits],
                    "oomScoreAdj": [stage[block] for block, stage in zip(pair, scores, strict=True)],
                },
            )


def _in_words(block: Block, numbers: dict[str, list[Any]], node_memory: Quantity) -> list[str]:
    def shown(now: object, enforced: object) -> str:
        return str(now) if now == enforced else f"{now} -> {enforced}"

    request, (quota, quota_after) = block.requests.get(CPU), numbers["cfsQuotaMicroseconds"]
    share = (
        f"on a busy node it is guaranteed {request / UNIT:g} {plural('core', request / UNIT)}"
        if request
        else "on a busy node it gets almost nothing"
    )
    if quota is None:
        freezing = "it is never throttled, and may use any idle core"
    else:
        freezing = f"once its threads have run {quota / 1000:g} ms in a period, it is throttled, even on an idle node"
        if quota_after != quota:
            freezing += "; enforcing changes that time" if quota_after else "; enforcing ends that"
    quotas = [f"{each / 1000:g} ms per 100 ms" if each else "none" for each in (quota, quota_after)]
    return [
        f"  CPU shares  {shown(*numbers['cpuShares'])}: {share}",
        f"  CFS quota   {shown(*quotas)}: {freezing}",
        f"  OOM score   {shown(*numbers['oomScoreAdj'])} on a {node_memory} node: the highest is killed first",
    ]


def _policy(decision: Decision) -> list[str]:
    policy = decision.policy
    exemptions = [f"{quoted(each.name)} (waives {', '.join(each.rules)})" for each in policy.exemptions]
    exemptions += [f"{quoted(each.name)} (expired on {each.expires})" for each in policy.expired]
    return [
        f"  mode        {policy.mode}",
        f"  overrides   {', '.join(quoted(each.name) for each in policy.overrides) or 'none match'}",
        f"  exemptions  {', '.join(exemptions) or 'none match'}",
    ]


def _setting(decision: Decision, setting: str) -> str:
    """With its value, and the last override that mentions it."""
    if not setting.startswith("rules."):
        return setting
    value: Any = decision.policy.rules.model_dump(mode="json", by_alias=True)
    mentions = [
        (override.name, override.rules) for override in decision.policy.overrides if "rules" in override.settings
    ]
    for key in setting.split(".")[1:]:
        value = value[key]
        mentions = [(name, part and part[key]) for name, part in mentions if part is None or key in part]
    origin = f", from the override {quoted(mentions[-1][0])}" if mentions else ""
    return f"{setting}: {dump_inline(value)}{origin}"


def _diff(decision: Decision) -> Iterator[str]:
    # By container: the lines that its pins take away, and those that they add.
    pins: dict[str | None, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for change in decision.changes:
        old_pins, new_pins = pins[change.block.name]
        if isinstance(change, EnvChange):
            # The team's part of a value is left out: it may be secret.
            if change.index is not None:
                old_pins.append(f"  env.{change.name}: {'(reads limits.cpu)' if change.resolved else '...'}")
            new_pins.append(f"  env.{change.name}: {f'{change.prefix}...' if change.prefix else change.value}")
        elif isinstance(change, MountChange):
            for lines, file in ((old_pins, change.old), (new_pins, change.new)):
                lines += [f"  mount {file.mount_path}: {file.text.strip()}"] if file else []
    for old, new in zip(decision.before, decision.after, strict=True):
        old_lines, new_lines = _outline(old) + pins[new.name][0], _outline(new) + pins[new.name][1]
        if old_lines != new_lines:
            yield f"  {new.title}"
            yield from (line for line in difflib.ndiff(old_lines, new_lines) if not line.startswith("?"))


def _outline(block: Block) -> list[str]:
    parts = {"requests": block.requests, "limits": block.limits}
    return [f"  {part}.{key}: {values[key]}" for part, values in parts.items() for key in sorted(values)]
