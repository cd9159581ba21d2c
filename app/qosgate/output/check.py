"""What enforcing would do to a set of files, as text and as JSON."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from qosgate.engine.findings import Finding
from qosgate.formats.text import printable
from qosgate.kube.workloads import Workload
from qosgate.manifests.read.causes import RELEASES, Kind
from qosgate.manifests.read.limits import Unjudged
from qosgate.manifests.read.sources import Location, Unread
from qosgate.manifests.results import CheckResult, location_of
from qosgate.output.terminal import bold, count, finding_line, qos_change, table
from qosgate.preview.workload import GRAVEST_FIRST, Preview

_MANY_LINES = 100
_FEW = 3
_LINES_OF_A_KIND = 10


def check_text(result: CheckResult) -> list[str]:
    # Beside a baseline, a workload with nothing new is not worth a row.
    shown = [each for each in result.previews if each.findings or not result.in_baseline]
    cells = [
        (f"{each.workload.file}:{each.workload.line}", each.workload, qos_change(each), each.outcome or "ok")
        for each in shown
    ]
    header, *rows = table(("FILE", "WORKLOAD", "QOS", "RESULT"), cells)
    lines = [header] if rows else []
    for row, each in zip(rows, shown, strict=True):
        lines += [row, *(_finding_line(each, finding) for finding in each.findings)]
    if rows:
        lines.append("")
    lines += [*unjudged_lines(result.unjudged), *map(unread_line, result.unread)]
    overview = _overview(result) if len(lines) >= _MANY_LINES else []
    return [*overview, *unjudged_counts(result.unjudged), *lines, summary(result)]


def _finding_line(preview: Preview, finding: Finding) -> str:
    location, workload = location_of(preview.workload, finding), preview.workload
    return finding_line(finding) + ("" if location == (workload.file, workload.line) else printable(f" At {location}."))


def _overview(result: CheckResult) -> list[str]:
    counts = Counter((each.outcome, each.reason.code) for preview in result.previews for each in preview.findings)
    rows = [
        (outcome, reason, f"{counts[outcome, reason]:,}")
        for outcome in GRAVEST_FIRST
        for each, reason in counts
        if each == outcome
    ]
    return [bold(summary(result)), "", *table(("OUTCOME", "REASON", "FINDINGS"), rows), ""]


def unread_line(unread: Unread) -> str:
    return printable(f"unread  {Location(unread.file, unread.line)}: {unread.message}")


def unjudged_counts(unjudged: Sequence[Unjudged]) -> list[str]:
    """By kind, each with what to do. A few lines speak for themselves."""
    if len(unjudged) <= _FEW:
        return []
    counts = Counter(each.kind for each in unjudged).most_common()
    return ["Not judged:", *(f"{number:>7,} {kind.title}. {kind.advice}" for kind, number in counts), ""]


def unjudged_lines(unjudged: Sequence[Unjudged]) -> Iterator[str]:
    seen = Counter[Kind]()
    for each in unjudged:
        seen[each.kind] += 1
        if seen[each.kind] <= _LINES_OF_A_KIND:
            yield printable(f"unjudged {Location(each.file, each.line)}: {each.message}")
    for kind, number in seen.items():
        if number > _LINES_OF_A_KIND:
            yield f"unjudged {number - _LINES_OF_A_KIND:,} more {kind.title}. `qosgate check -o json` lists them all."


def summary(result: CheckResult) -> str:
    outcomes = Counter(each.outcome for each in result.previews)
    clean = "with nothing new" if result.in_baseline else "ok"
    parts = [f"{outcomes[outcome]:,} {outcome or clean}" for outcome in (*GRAVEST_FIRST, None) if outcomes[outcome]]
    releases = sum(each.kind == RELEASES for each in result.unjudged)
    limits = len(result.unjudged) - releases
    sentences = [
        f"If enforced, of {count(outcomes.total(), 'workload')}: {', '.join(parts)}."
        if parts
        else "There are no workloads in the input.",
        limit_totals(result.previews),
        limits and f"{count(limits, 'CPU limit')} could not be judged.",
        releases and f"{count(releases, 'Helm release')} could not be judged.",
        result.unread and f"{count(len(result.unread), 'input')} could not be read.",
        result.in_baseline and f"The baseline hides {count(result.in_baseline, 'finding')}.",
    ]
    return " ".join(str(each) for each in sentences if each)


def limit_totals(previews: Iterable[Preview]) -> str:
    """Only where some are raised, since "changed" then means two things."""
    fates = Counter(fate for each in previews for fate in each.decision.limit_fates().values())
    if not fates["raised"]:
        return ""
    limits = count(fates.total(), "CPU limit")
    return f"Of {limits}: {fates['removed']:,} removed, {fates['raised']:,} raised, {fates['kept']:,} kept."


def check_json(result: CheckResult) -> dict[str, Any]:
    unknown = {"mode": None} if result.is_policy_unknown else {}
    return {
        "version": 1,
        "workloads": [workload_json(each) | unknown for each in result.previews],
        "unjudged": [remark_json(each) | {"kind": each.kind.code} for each in result.unjudged],
        "unread": list(map(remark_json, result.unread)),
        "inBaseline": result.in_baseline,
    }


def remark_json(remark: Unread | Unjudged) -> dict[str, Any]:
    return {"file": _encodable(remark.file), "line": remark.line, "message": _encodable(remark.message)}


def _encodable(name: str) -> str:
    """A file's name need not be UTF-8."""
    return name.encode(errors="backslashreplace").decode()


def _finding_json(workload: Workload, finding: Finding) -> dict[str, Any]:
    file, line = location_of(workload, finding)
    return finding.as_json() | ({"file": _encodable(file), "line": line} if file else {})


def workload_json(preview: Preview) -> dict[str, Any]:
    workload = preview.workload
    return {
        "file": workload.file and _encodable(workload.file),
        "line": workload.line,
        "builtBy": _encodable(workload.built_by) or None,
        "kind": workload.kind,
        "namespace": workload.namespace,
        "name": workload.name,
        "mode": preview.decision.mode,
        "qosBefore": preview.decision.qos_before,
        "qosAfter": preview.decision.qos_after,
        "allowed": preview.allowed,
        "limits": [{"container": name, "fate": fate} for name, fate in preview.decision.limit_fates().items()],
        "findings": [_finding_json(workload, each) for each in preview.findings],
    }
