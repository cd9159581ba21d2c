"""How far a rollout has got."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from qosgate.output.scan import UNIT_NOTE
from qosgate.output.terminal import Page
from qosgate.preview.restarts import why_left
from qosgate.preview.scan import NamespaceTotals


class NamespaceStatus(NamedTuple):
    name: str
    totals: NamespaceTotals
    watching: list[str]
    put_back: dict[str, str]

    @property
    def modes(self) -> str:
        return ",".join(sorted({row.preview.decision.mode for row in self.totals.rows}))

    def workloads(self) -> Iterator[tuple[str, str, str]]:
        """Each one that a rollout concerns, with its state and why."""
        for row in self.totals.rows:
            name = row.name
            if name in self.watching:
                yield name, "restarting", "a rollout is watching it, or was interrupted"
            elif name in self.put_back and not row.patched:
                yield name, "put back", self.put_back[name]
            elif row.unpatched:
                why = why_left(row.live)
                yield name, "left" if why else "waiting", why or ""
            elif row.patched:
                yield name, "patched", ""


def status_text(namespaces: Sequence[NamespaceStatus], page: Page) -> list[str]:
    if not namespaces:
        return ["There are no workloads."]
    rows, details = [], []
    for each in namespaces:
        workloads, limits = list(each.workloads()), each.totals.limits
        states = [state for _, state, _ in workloads]
        rows.append(
            (
                each.name,
                each.modes,
                states.count("patched"),
                states.count("waiting"),
                f"{limits.gone:,} of {limits.total:,}" + (f", and {limits.raised:,} raised" if limits.raised else ""),
            )
        )
        if "enforce" not in each.modes and not each.put_back:
            continue
        for name, state, why in workloads:
            details += page.wrap(f"{each.name} {name}: {why}.", f"{state:<12}") if why else []
    table = page.table(("NAMESPACE", "MODE", "WORKLOADS PATCHED", "WAITING", "LIMITS GONE"), rows)
    return [*table, *page.wrap(UNIT_NOTE), *([""] if details else []), *details]


def status_json(namespaces: Sequence[NamespaceStatus]) -> dict[str, Any]:
    return {
        "version": 1,
        "namespaces": [
            {
                "name": each.name,
                "modes": each.modes.split(","),
                "limits": each.totals.limits.total,
                "limitsGone": each.totals.limits.gone,
                "limitsRaised": each.totals.limits.raised,
                "workloads": [{"name": name, "state": state, "why": why} for name, state, why in each.workloads()],
            }
            for each in namespaces
        ],
    }
