"""What came of judging and fixing a set of files."""

from dataclasses import dataclass, field

from qosgate.manifests.sources import Source, Unread
from qosgate.preview.workload import Preview


@dataclass
class CheckResult:
    previews: list[Preview]
    unread: list[Unread]
    is_policy_unknown: bool = field(default=False, kw_only=True)
    """The installed one could not be read, so the findings are only the default's."""
    told: dict[str, list[str]] = field(default_factory=dict, kw_only=True)
    """By workload, what the installed webhook has said of its newest pod."""


@dataclass
class FixResult(CheckResult):
    is_written: bool
    """Otherwise the changes are only to be shown."""
    texts: list[tuple[Source, str]] = field(default_factory=list)
    """Each source, with its text after the changes."""
    fixed: list[Preview] = field(default_factory=list)
    left: list[tuple[Preview, str]] = field(default_factory=list)
    """The workloads that need a change which could not be made, and why."""

    def remaining(self) -> list[Preview]:
        """The previews without the changes that are now in the files."""
        done = {id(each) for each in self.fixed} if self.is_written else set()
        return [
            Preview(each.workload, each.decision, [one for one in each.findings if one.outcome != "changed"])
            if id(each) in done
            else each
            for each in self.previews
        ]
