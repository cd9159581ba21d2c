"""What a rollout has changed, summed over the containers. No verdict is given that some row does not bear out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import Literal, NamedTuple

from qosgate.usage.comparison import CLEARLY, DAY, Side, Trouble
from qosgate.usage.containers import ContainerUsage
from qosgate.usage.report import Row

Verdict = Literal["", "better", "worse"]

_FEWEST_EXPECTED = 3  # Below this, no events at all may be chance.


class Shift(NamedTuple):
    """One figure before and after. Less is better."""

    before: float
    after: float
    verdict: Verdict = ""
    unmeasured: int = 0
    """The containers that it leaves out, for lack of data."""


class Events(NamedTuple):
    """Restarts, or OOM kills."""

    counts: Shift
    per_day: Shift | None
    """None where that would blow up a few hours into a day."""
    seconds: tuple[int, int]
    """The longest time before, and after."""


@dataclass(frozen=True)
class RolloutSummary:
    first: datetime
    last: datetime
    relieved_limits: int
    """Those that history shows to have gone or risen."""
    limits: Shift
    severe: Shift | None
    restarts: Events | None
    oom_kills: Events | None
    """Each of these three is None with no data."""
    better: list[Row]
    worse: list[tuple[Row, str]]
    """The gravest first."""


def rollout_summary(rows: Sequence[Row], remaining_limits: int) -> RolloutSummary | None:
    compared = [(row, each) for row in rows if (each := row.container.comparison)]
    moments = [each.at for row, each in compared if row.container.before or each.is_relief or each.freed_pods]
    if not moments:
        return None
    worse = [(row, found) for row, each in compared if (found := each.worse())]
    worse.sort(key=lambda pair: pair[1][0], reverse=True)
    troubles = {each.trouble for _, found in worse for each in found}
    # Under --compare-to the user has said when things changed. Otherwise only its own limit's change makes a gain.
    better = [row for row, each in compared if each.is_better and (each.is_relief or row.container.before)]
    sides = [(each.before, each.after) for _, each in compared]
    relieved = [(max(len(row.usage.pods), 1), each) for row, each in compared if each.is_relief]
    some_freed = sum(each.freed_pods for _, each in compared)
    gone = some_freed + sum(pods for pods, each in relieved if not each.after.has_limit)
    return RolloutSummary(
        min(moments),
        max(moments),
        some_freed + sum(pods for pods, _ in relieved),
        Shift(remaining_limits + gone, remaining_limits, "better" if gone else ""),
        _severe(rows, is_better=bool(better), is_worse=Trouble.THROTTLING in troubles),
        _events(sides, len(rows), attrgetter("restarts"), is_worse=Trouble.RESTARTS in troubles),
        _events(sides, len(rows), attrgetter("oom_kills"), is_worse=Trouble.OOM_KILLS in troubles),
        better,
        [(row, " ".join(each.words for each in found)) for row, found in worse],
    )


def _severe(rows: Sequence[Row], *, is_better: bool, is_worse: bool) -> Shift | None:
    """A container that has a limit and no data since counts on neither side."""
    containers = [row.container for row in rows]
    measured = [each for each in containers if not _is_unmeasured_since(each)]
    earlier = [each.comparison.before for each in measured if each.comparison]
    if all(each.throttle_ratio is None for each in earlier):
        return None
    before, unmeasured = sum(each.severity == "severe" for each in earlier), len(containers) - len(measured)
    after = sum(each.severity_now == "severe" for each in measured)
    return Shift(before, after, _verdict(after < before and is_better, after > before and is_worse), unmeasured)


def _is_unmeasured_since(container: ContainerUsage) -> bool:
    since = container.comparison.after if container.comparison else container.measured
    return bool(container.declared.cpu_limit) and since.throttle_ratio is None


def _events(
    sides: Sequence[tuple[Side, Side]], containers: int, count: Callable[[Side], int | None], *, is_worse: bool
) -> Events | None:
    known = [pair for pair in sides if all(side.seconds and count(side) is not None for side in pair)]
    if not known:
        return None
    befores, afters = zip(*known, strict=True)
    counts = [sum(count(each) or 0 for each in side) for side in (befores, afters)]
    rates = [sum(each.per_day(count(each)) for each in side) for side in (befores, afters)]
    expected = sum(before.per_day(count(before)) * after.seconds / DAY for before, after in known)
    has_fallen = expected >= _FEWEST_EXPECTED and CLEARLY * counts[1] < expected
    verdict, unmeasured = _verdict(has_fallen, is_worse and rates[1] > rates[0]), containers - len(known)
    longest = max(each.seconds for each in befores), max(each.seconds for each in afters)
    is_brief = min(longest) < DAY or any(each.seconds < DAY and count(each) for each in (*befores, *afters))
    per_day = None if is_brief else Shift(rates[0], rates[1], verdict, unmeasured)
    return Events(Shift(counts[0], counts[1], verdict, unmeasured), per_day, longest)


def _verdict(is_better: bool, is_worse: bool) -> Verdict:
    if is_worse:
        return "worse"
    return "better" if is_better else ""
