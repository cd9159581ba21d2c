"""One workload in depth."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from qosgate import yamldoc
from qosgate.plaintext import printable
from qosgate.pods.blocks import Block
from qosgate.pods.cgroup import cfs_quota_microseconds, cpu_limit_in_effect, cpu_shares, oom_score_adjustments
from qosgate.pods.pod import CPU
from qosgate.pods.qos import deciding_block, qos_class
from qosgate.pods.quantity import UNIT, Quantity
from qosgate.policy.decision import Decision, EnvChange, ResourceChange, quoted
from qosgate.policy.preview import Preview
from qosgate.reports.check import workload_json
from qosgate.reports.terminal import bold, finding_line


def explain_text(preview: Preview, node_memory: Quantity) -> list[str]:
    workload, decision = preview.workload, preview.decision
    before = _blocks_before(decision)
    where = f" ({workload.file}:{workload.line})" if workload.file else ""
    lines = [bold(f"{workload}{where}"), "", bold("QoS class"), printable(f"  now       {_why_class(before)}")]
    if decision.changes:
        lines.append(printable(f"  enforced  {_why_class(decision.blocks)}"))
    for block, numbers in _numbers(preview, node_memory):
        lines += ["", bold(block.title[0].upper() + block.title[1:]), *_in_words(block, numbers, node_memory)]
    lines += ["", bold("Policy"), *map(printable, _policy(decision)), "", bold("Findings, if enforced")]
    for finding in preview.findings:
        lines.append(finding_line(finding, "  "))
        if finding.setting:
            lines.append(printable(f"          decided by {_setting(decision, finding.setting)}"))
    if not preview.findings:
        lines.append("  none")
    if decision.changes:
        lines += ["", bold("Diff"), *(f"  {printable(line)}" for line in _diff(before, decision))]
    return lines


def explain_json(preview: Preview, node_memory: Quantity) -> dict[str, Any]:
    terms, deciding = preview.decision.terms, deciding_block(_blocks_before(preview.decision))
    return workload_json(preview) | {
        "qosDecidedBy": deciding and deciding.title,
        "containers": [{"name": block.name, **numbers} for block, numbers in _numbers(preview, node_memory)],
        "overrides": [each.name for each in terms.overrides],
        "exemptions": [each.name for each in terms.exemptions],
    }


def _blocks_before(decision: Decision) -> list[Block]:
    blocks = {block: block for block in decision.blocks}
    for change in reversed(decision.changes):
        if isinstance(change, ResourceChange):
            blocks[change.block] = blocks[change.block].with_value(change.section, change.resource, change.old)
    return list(blocks.values())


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
    stages = _blocks_before(preview.decision), preview.decision.blocks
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
        f"on a busy node it is sure of {request / UNIT:g} cores" if request else "on a busy node it gets almost nothing"
    )
    if quota is None:
        freezing = "it is never frozen, and may use any idle core"
    else:
        freezing = f"once its threads have run {quota / 1000:g} ms in a period, all are frozen, even on an idle node"
        freezing += "" if quota_after else "; enforcing ends that"
    quotas = [f"{each / 1000:g} ms per 100 ms" if each else "none" for each in (quota, quota_after)]
    return [
        f"  CPU shares  {shown(*numbers['cpuShares'])}: {share}",
        f"  CFS quota   {shown(*quotas)}: {freezing}",
        f"  OOM score   {shown(*numbers['oomScoreAdj'])} on a {node_memory} node: the highest is killed first",
    ]


def _policy(decision: Decision) -> list[str]:
    terms = decision.terms
    exemptions = [f"{quoted(each.name)} (waives {', '.join(each.rules)})" for each in terms.exemptions]
    exemptions += [f"{quoted(each.name)} (expired on {each.expires})" for each in terms.expired]
    return [
        f"  mode        {terms.mode}",
        f"  overrides   {', '.join(quoted(each.name) for each in terms.overrides) or 'none match'}",
        f"  exemptions  {', '.join(exemptions) or 'none match'}",
    ]


def _setting(decision: Decision, setting: str) -> str:
    """With its value, and the last override that mentions it."""
    if not setting.startswith("rules."):
        return setting
    value: Any = decision.terms.rules.model_dump(mode="json", by_alias=True)
    mentions = [
        (override.name, override.rules) for override in decision.terms.overrides if "rules" in override.settings
    ]
    for key in setting.split(".")[1:]:
        value = value[key]
        mentions = [(name, part and part[key]) for name, part in mentions if part is None or key in part]
    origin = f", from the override {quoted(mentions[-1][0])}" if mentions else ""
    return f"{setting}: {yamldoc.dump_inline(value)}{origin}"


def _diff(before: Sequence[Block], decision: Decision) -> Iterator[str]:
    pins: dict[Block, list[EnvChange]] = {}
    for change in decision.changes:
        if isinstance(change, EnvChange):
            pins.setdefault(change.block, []).append(change)
    for old, new in zip(before, decision.blocks, strict=True):
        # The team's part of a value is left out: it may be secret.
        old_env = {
            pin.name: "(reads limits.cpu)" if pin.resolved else "..."
            for pin in pins.get(new, ())
            if pin.index is not None
        }
        new_env = {pin.name: f"{pin.prefix}..." if pin.prefix else pin.value for pin in pins.get(new, ())}
        old_lines, new_lines = _outline(old, old_env), _outline(new, new_env)
        if old_lines != new_lines:
            yield f"  {new.title}"
            yield from (line for line in difflib.ndiff(old_lines, new_lines) if not line.startswith("?"))


def _outline(block: Block, env: dict[str, str]) -> list[str]:
    parts: dict[str, Mapping[str, object]] = {"requests": block.requests, "limits": block.limits, "env": env}
    return [f"  {part}.{key}: {values[key]}" for part, values in parts.items() for key in sorted(values)]
