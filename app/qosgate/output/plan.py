"""A plan, as text and as JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from qosgate.formats.text import first_few, printable
from qosgate.formats.yaml import dump_inline
from qosgate.kube.managers import Manager
from qosgate.output.scan import UNIT_NOTE
from qosgate.output.terminal import Page, bold, command_line, count
from qosgate.preview.plan import ClusterPlan, NamespacePlan, ObjectEdit, Setting
from qosgate.preview.relief import Relief, Throttling
from qosgate.preview.scan import LimitCount

_MEANING = {
    "ResourceQuota": "A team is then capped by what it requests, and may use idle cores beyond that.",
    "LimitRange": "With no max.cpu, a container may ask for any amount. The defaults stay: they are the way back. "
    "Where a max or a ratio is a contract, keep it: limits are raised to it.",
}
_AGENT_REQUEST = "100m"
_NODES_NAMED = 3


def plan_text(plan: ClusterPlan, options: Sequence[str], page: Page) -> list[str]:
    """`options` are those that give the same plan again."""
    plans, cluster_options = plan.namespaces, plan.scan.cluster_options
    if not plans:
        return ["There are no workloads."]
    now, then = sum((each.now for each in plans), LimitCount()), sum((each.then for each in plans), LimitCount())
    edits = [edit for each in plans for edit in each.edits]
    verdict = f"Of {count(now.total, 'CPU limit')}, {now.going:,} can go{_and_rise(now)} as things are"
    verdict += f", and {then.going:,}{_and_rise(then)} after {count(len(edits), 'edit')}." if edits else "."
    lines = [*map(bold, page.wrap(verdict)), *page.wrap(UNIT_NOTE), *_relief(plan, page)]
    for each in plans:
        if each.edits or each.then.stay or each.then.rising or each.objections:
            lines += ["", *_namespace(each, plan.throttling or {}, page)]
    lines += [*_raise_overrides(plans, page), *_nodes(plan, page)]
    if settings := sum((each.settings for each in plans), Counter[tuple[Setting, ...]]()):
        lines += ["", bold("What the policy could free too")]
    reliefs = {key: sum((each.relief_by_settings.get(key, Relief()) for each in plans), Relief()) for key in settings}
    for together in sorted(settings, key=lambda each: (reliefs[each], settings[each]), reverse=True):
        words, costs = " and ".join(map(str, together)), "; ".join(each.cost for each in together)
        relieved = reliefs[together].containers
        gain = f" That relieves {count(relieved, 'throttled container')}." if relieved else ""
        lines += page.wrap(f"{settings[together]:,} if you {words}.{gain} The cost: {costs}.", "  ", "    ")
    if edits:
        meaning = " ".join(words for kind, words in _MEANING.items() if any(edit.kind == kind for edit in edits))
        advice = "Every pod that fits today still fits, so the edits are safe in any order."
        lines += ["", *page.wrap(f"{meaning} {advice} They change no pod before you enforce.")]
    if plan.manifests:
        which = "the edits" if len(plan.manifests) == len(edits) else "those that nothing else manages"
        printing = command_line("qosgate", "plan", *options, *cluster_options, "-o", "yaml")
        applying = command_line("kubectl", *cluster_options, "apply", "-f", "-").strip()
        lines += page.wrap(f"Commit them where these objects are kept. Or, to make {which} now:")
        lines.append(f"{printing} | {applying}")
    return lines


def plan_json(plan: ClusterPlan) -> dict[str, Any]:
    return {
        "version": 1,
        "namespaces": [
            {
                "name": each.name,
                "limits": each.now.total,
                "freeNow": each.now.going,
                "freeAfterEdits": each.then.going,
                "raisedNow": each.now.rising,
                "raisedAfterEdits": each.then.rising,
                **_relief_json(each, plan.throttling),
                "raised": [{"reasons": why, "limits": limits} for why, limits in each.rising().most_common()],
                "edits": list(map(_edit_json, each.edits)),
                "staying": [{"reasons": why, "limits": limits} for why, limits in each.staying().most_common()],
                "settings": [
                    {"changes": list(map(str, together)), "costs": [one.cost for one in together], "limits": limits}
                    for together, limits in each.settings.most_common()
                ],
                "objections": [{"workload": name} | finding.as_json() for name, finding in each.objections.items()],
                "override": _override(each) if each.raise_rule else None,
            }
            for each in plan.namespaces
        ],
        "agents": [
            {"namespace": each.namespace, "name": each.name, "containers": each.containers, "request": _AGENT_REQUEST}
            for each in plan.agents
        ],
        "unreservedNodes": plan.unreserved_nodes,
    }


def _edit_json(edit: ObjectEdit) -> dict[str, Any]:
    manager = edit.manager._asdict() if edit.manager else None
    return {"kind": edit.kind, "name": edit.name, "steps": edit.steps, "manager": manager}


def where_to_edit(manager: Manager) -> str:
    return f"{manager.name} manages it, and would take back an edit in the cluster. Make it in {manager.place}."


def _relief(plan: ClusterPlan, page: Page) -> list[str]:
    if not (throttling := plan.throttling):
        return []
    now, then = (
        sum(each.relief(throttling, after_edits=after_edits).containers for each in plan.namespaces)
        for after_edits in (False, True)
    )
    later = f", and {then:,} after the edits" if then > now else ""
    return page.wrap(
        f"Of {count(len(throttling), 'throttled container')}, {now:,} can be relieved as things are{later}. "
        "What ends the most throttling comes first."
    )


def _relief_json(plan: NamespacePlan, throttling: Throttling | None) -> dict[str, int | None]:
    return {
        key: None if throttling is None else plan.relief(throttling, after_edits=after_edits).containers
        for key, after_edits in (("relievedNow", False), ("relievedAfterEdits", True))
    }


def _namespace(plan: NamespacePlan, throttling: Throttling, page: Page) -> Iterator[str]:
    now, then = plan.now, plan.then
    gain = f", and {then.going:,}{_and_rise(then)} after these edits" if plan.edits else ""
    yield from map(bold, page.wrap(f"{plan.name}: {now.going:,} of {now.total:,} can go{_and_rise(now)} now{gain}"))
    for edit in plan.edits:
        yield from page.wrap(f"{edit.kind} {edit.name}: {', and '.join(edit.steps)}", "  edit    ")
        if edit.manager:
            yield from page.wrap(where_to_edit(edit.manager), "  where   ")
    if plan.later_edits:
        yield from page.wrap(
            "an edit here frees nothing until you make a setting below. Then plan again.", "  later   "
        )
    for each in plan.shared_quotas:
        yield from page.wrap(f"{each.cause}. {each.reason.remedy}.", "  quota   ")
    relief = plan.relief(throttling, after_edits=True) - plan.relief(throttling, after_edits=False)
    if relief.containers:
        yield from page.wrap(f"that relieves {count(relief.containers, 'throttled container')}", "  gain    ")
    for cause, workloads in Counter(each.cause for each in plan.objections.values()).items():
        yield from page.wrap(f"for {count(workloads, 'workload')}, {cause}.", "  policy  ")
    for lead, counts in (("  raise   ", plan.rising()), ("  stay    ", plan.staying())):
        if counts:
            yield from page.wrap(
                ", ".join(f"{limits:,} for {' and '.join(why)}" for why, limits in counts.most_common()), lead
            )


def _and_rise(limits: LimitCount) -> str:
    return f" and {limits.rising:,} be raised" if limits.rising else ""


def _override(plan: NamespacePlan) -> dict[str, Any]:
    return {"name": f"raise-{plan.name}", "match": {"namespaces": [plan.name]}, "rules": {"cpuLimit": plan.raise_rule}}


def _raise_overrides(plans: Sequence[NamespacePlan], page: Page) -> Iterator[str]:
    if solved := [each for each in plans if each.raise_rule]:
        yield from ("", bold("Where another policy wants limits, they can be raised"))
        yield from page.wrap(
            "A dry run has admitted the raised pods. If that policy's owner agrees, add to the end of overrides:"
        )
        yield from (printable(f"  - {dump_inline(_override(each))}") for each in solved)
    if unsolved := [each.name for each in plans if each.objections and not each.raise_rule]:
        where = first_few(unsolved, len(unsolved))
        yield from ("", *page.wrap(f"In {where}, a dry run did not admit all of the pods with raised limits either."))


def _nodes(plan: ClusterPlan, page: Page) -> Iterator[str]:
    if agents := plan.agents:
        yield from ("", bold(f"{count(len(agents), 'node agent')} could starve beside a busy container"))
        yield from page.wrap(
            f"Each has a probe but no CPU request. Give it a request of {_AGENT_REQUEST} where its manifest is kept, "
            "or run this, which restarts its pods:"
        )
    for each in agents:
        where = *plan.scan.cluster_options, "-n", each.namespace
        for name in each.containers:
            change = f"daemonset/{each.name}", f"--containers={name}", f"--requests=cpu={_AGENT_REQUEST}"
            yield command_line("kubectl", *where, "set", "resources", *change)
    if nodes := plan.unreserved_nodes:
        yield from ("", bold(f"No CPU is reserved for the kubelet on {count(len(nodes), 'node')}"))
        yield from page.wrap(
            f"On {first_few(nodes, _NODES_NAMED)}, pods may request every core, and busy ones then slow the kubelet "
            "and the container runtime. Set kubeReserved.cpu to at least 100m in those kubelets' configuration."
        )
