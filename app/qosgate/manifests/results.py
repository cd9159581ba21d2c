"""What came of judging and fixing a set of files."""

from dataclasses import dataclass, field, replace

from qosgate.engine.findings import Finding
from qosgate.kube.blocks import ValueKey
from qosgate.kube.workloads import Workload
from qosgate.manifests.read.limits import Unjudged
from qosgate.manifests.read.sources import Location, Source, Unread
from qosgate.preview.workload import Preview

_VALUES_BY_RULE: dict[str, list[ValueKey]] = {
    "cpuLimit": [("limits", "cpu")],
    "runtimes": [("limits", "cpu")],
    "memoryLimit": [("limits", "memory"), ("requests", "memory")],
}


@dataclass
class CheckResult:
    previews: list[Preview]
    unread: list[Unread]
    unjudged: list[Unjudged] = field(default_factory=list, kw_only=True)
    in_baseline: int = field(default=0, kw_only=True)
    """How many findings are left out because the baseline has them."""
    is_policy_unknown: bool = field(default=False, kw_only=True)
    """The installed one could not be read, so the findings are only the default's."""
    told: dict[str, list[str]] = field(default_factory=dict, kw_only=True)
    """By workload, what the installed webhook has said of its newest pod."""


@dataclass
class FixResult(CheckResult):
    is_written: bool
    """Otherwise the changes are only to be shown."""
    texts: dict[Source, str] = field(default_factory=dict)
    """Each source that changes, and standard input, with its new text."""
    written: list[Source] = field(default_factory=list)
    fixed: list[Preview] = field(default_factory=list)
    left: list[tuple[Preview, str]] = field(default_factory=list)
    """The workloads that need a change which could not be made, and why."""
    others: list[tuple[bool, Location, str]] = field(default_factory=list)
    """Each edit of a quota, a LimitRange or a size: whether it is made, where, and what it is or why it is not."""
    is_about_sizes: bool = False

    def remaining(self) -> list[Preview]:
        """The previews without the changes that are now in the files."""
        done = {id(each) for each in self.fixed} if self.is_written else set()
        return [
            replace(each, findings=[one for one in each.findings if one.outcome != "changed"])
            if id(each) in done
            else each
            for each in self.previews
        ]


def location_of(workload: Workload, finding: Finding) -> Location:
    """Where the value that the finding is about is written, or else the workload."""
    lines, own = workload.value_lines or {}, [finding.about] if finding.about else []
    for value in _VALUES_BY_RULE.get(finding.rule, own):
        if found := lines.get((finding.container, *value)):
            return Location(*found)
    return Location(workload.file or "", workload.line)
