"""A plan, as text and as JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from qosgate.output.scan import UNIT_NOTE
from qosgate.output.terminal import Page, bold, command_line, count
from qosgate.preview.plan import NamespacePlan, Setting
from qosgate.preview.scan import LimitCount

_MEANING = {
    "ResourceQuota": "A team is then capped by what it requests, and may use idle cores beyond that.",
    "LimitRange": "With no max.cpu, a container may ask for any amount. The defaults stay: they are the way back.",
}


def plan_text(
    plans: Sequence[NamespacePlan], options: Sequence[str], cluster_options: Sequence[str], page: Page
) -> list[str]:
    """`options` are those that give the same plan again."""
    if not plans:
        return ["There are no workloads."]
    now, then = (sum((getattr(each, key) for each in plans), LimitCount()) for key in ("now", "then"))
    edits = [edit for each in plans for edit in each.edits]
    verdict = f"Of {count(now.total, 'CPU limit')}, {now.total - now.stay:,} can go as things are"
    verdict += f", and {then.total - then.stay:,} after {count(len(edits), 'edit')}." if edits else "."
    lines = [*map(bold, page.wrap(verdict)), *page.wrap(UNIT_NOTE)]
    for each in plans:
        if each.edits or each.then.stay or each.objections:
            lines += ["", *_namespace(each, page)]
    if settings := sum((each.settings for each in plans), Counter[tuple[Setting, ...]]()):
        lines += ["", bold("What the policy could free too")]
    for together, limits in settings.most_common():
        words, costs = " and ".join(map(str, together)), "; ".join(each.cost for each in together)
        lines += page.wrap(f"{limits:,} if you {words}. The cost: {costs}.", "  ", "    ")
    if edits:
        meaning = " ".join(words for kind, words in _MEANING.items() if any(edit.kind == kind for edit in edits))
        advice = "The edits only loosen, so they are safe in any order, and change no pod before you enforce."
        printing = command_line("qosgate", "plan", *options, *cluster_options, "-o", "yaml")
        applying = command_line("kubectl", *cluster_options, "apply", "-f", "-").strip()
        lines += ["", *page.wrap(f"{meaning} {advice} Commit them where these objects are kept, or run:")]
        lines.append(f"{printing} | {applying}")
    return lines


def plan_json(plans: Sequence[NamespacePlan]) -> dict[str, Any]:
    return {
        "version": 1,
        "namespaces": [
            {
                "name": each.name,
                "limits": each.now.total,
                "freeNow": each.now.total - each.now.stay,
                "freeAfterEdits": each.then.total - each.then.stay,
                "edits": [{"kind": edit.kind, "name": edit.name, "steps": edit.steps} for edit in each.edits],
                "staying": [{"reasons": why, "limits": limits} for why, limits in each.staying().most_common()],
                "settings": [
                    {"changes": list(map(str, together)), "costs": [one.cost for one in together], "limits": limits}
                    for together, limits in each.settings.most_common()
                ],
                "objections": [{"workload": name} | finding.as_json() for name, finding in each.objections.items()],
            }
            for each in plans
        ],
    }


def _namespace(plan: NamespacePlan, page: Page) -> Iterator[str]:
    now, then = plan.now, plan.then
    gain = f", and {then.total - then.stay:,} after these edits" if plan.edits else ""
    yield from map(bold, page.wrap(f"{plan.name}: {now.total - now.stay:,} of {now.total:,} can go now{gain}"))
    for edit in plan.edits:
        yield from page.wrap(f"{edit.kind} {edit.name}: {', and '.join(edit.steps)}", "  edit    ")
    for cause, workloads in Counter(each.cause for each in plan.objections.values()).items():
        yield from page.wrap(f"for {count(workloads, 'workload')}, {cause}.", "  policy  ")
    if staying := plan.staying():
        parts = [f"{limits:,} for {' and '.join(why)}" for why, limits in staying.most_common()]
        yield from page.wrap(", ".join(parts), "  stay    ")
