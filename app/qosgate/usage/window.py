"""The stretch of time that is measured."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
RATE_SECONDS = 300
_BARS = 56
_MOST_POINTS = 2016  # A week at five minutes, and well under Prometheus' 11,000.


@dataclass(frozen=True)
class Window:
    start: datetime
    end: datetime

    @property
    def seconds(self) -> int:
        return int((self.end - self.start).total_seconds())

    @property
    def step(self) -> int:
        """CPU use is averaged over this long."""
        return max(min(RATE_SECONDS, self.seconds), math.ceil(self.seconds / _MOST_POINTS))

    @property
    def points(self) -> int:
        return max(self.seconds // self.step, 1)

    @property
    def first_point(self) -> datetime:
        """Counted back from the end, so that the last point is the present."""
        return self.end - timedelta(seconds=(self.points - 1) * self.step)

    @property
    def stride(self) -> int:
        """How many steps make one bar of a chart over time."""
        return math.ceil(self.points / _BARS)

    def time_of(self, point: int) -> datetime:
        return self.first_point + timedelta(seconds=point * self.step)

    def point_of(self, time: datetime) -> int:
        return round((time - self.first_point).total_seconds() / self.step)

    def __str__(self) -> str:
        return f"{self.start:%Y-%m-%d %H:%M} to {self.end:%Y-%m-%d %H:%M} UTC"


def windows(length: str, until: str, compare_to: str | None) -> list[Window]:
    """The window to report on and, with `compare_to`, the one before that moment. The two never overlap."""
    now, span = datetime.now(UTC), parse_duration(length)
    end = parse_time(until, now)
    split = parse_time(compare_to, now) if compare_to else end - span
    found = [Window(max(split, end - span), end)]
    if compare_to:
        found.append(Window(split - span, split))
    if found[0].seconds < 1:
        raise ValueError("The window is empty. Pass a longer --window, or an earlier --compare-to")
    return found


def parse_duration(text: str) -> timedelta:
    if not re.fullmatch(r"([0-9]{1,4}[wdhms]){1,5}", text):
        raise ValueError(f"{text!r} is not a duration such as 7d, 12h or 1h30m")
    return timedelta(seconds=sum(int(count) * _SECONDS[unit] for count, unit in re.findall(r"([0-9]+)(\w)", text)))


def parse_time(text: str, now: datetime) -> datetime:
    """A date, a time with its zone, or how long ago."""
    try:
        moment = now - parse_duration(text) if text[-1:] in _SECONDS else datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a time such as 2027-03-01, 2027-03-01T14:00Z or 2d (ago)") from None
    if moment.tzinfo is None and ":" in text:
        raise ValueError(f"{text!r} has no time zone. Add Z for UTC, or an offset such as +01:00")
    moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    if moment > now:
        raise ValueError(f"{text!r} is in the future")
    return moment
