"""Days of cAdvisor's series with known answers, backfilled into a Prometheus data folder."""

import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

from testbed.programs import program

SCRAPE_SECONDS = 60

_BLOCK_SECONDS = 18 * 3600  # One of the sizes that promtool makes. It reads its whole input again for each block.
_PERIODS_PER_SCRAPE = SCRAPE_SECONDS * 10

Samples = tuple[str, Mapping[str, str], range, Sequence[float]]
"""A series: its name, its labels, its times and its values."""


@dataclass(frozen=True)
class Life:
    """One container from its start to its end. `throttled` is None where it has no limit."""

    labels: Mapping[str, str]
    start: int
    end: int
    cores: Callable[[int], float]
    memory: float
    throttled: float | None = None
    resets: Sequence[int] = field(default=())

    def series(self) -> Iterator[Samples]:
        times = range(self.start, self.end + 1, SCRAPE_SECONDS)

        def counter(steps: Iterable[float]) -> list[float]:
            values = list(accumulate(steps, initial=0.0))[: len(times)]
            for index in map(times.index, self.resets):
                values[index:] = [value - values[index - 1] for value in values[index:]]
            return values

        seconds = counter(self.cores(time) * SCRAPE_SECONDS for time in times)
        yield "container_cpu_usage_seconds_total", self.labels, times, seconds
        yield "container_memory_working_set_bytes", self.labels, times, [self.memory] * len(times)
        if self.throttled is not None:
            for name, share in (("periods", 1), ("throttled_periods", self.throttled)):
                periods = counter([_PERIODS_PER_SCRAPE * share] * len(times))
                yield f"container_cpu_cfs_{name}_total", self.labels, times, periods


def backfill(directory: Path, series: Iterable[Samples]) -> None:
    files: dict[int, Path] = {}
    for name, labels, times, values in series:
        head = name + "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}"
        for block in range(times[0] // _BLOCK_SECONDS, times[-1] // _BLOCK_SECONDS + 1):
            first, last = (len(range(times.start, each * _BLOCK_SECONDS, times.step)) for each in (block, block + 1))
            with files.setdefault(block, directory / f"{block}.openmetrics").open("a") as file:
                samples = zip(times[first:last], values[first:last], strict=True)
                file.write("".join([f"{head} {value:.3f} {time}\n" for time, value in samples]))
    for path in files.values():
        with path.open("a") as file:
            file.write("# EOF\n")
        command = [program("promtool"), "tsdb", "create-blocks-from", "--max-block-duration=18h", "openmetrics"]
        subprocess.run([*map(str, command), path, directory / "data"], check=True, stdout=subprocess.DEVNULL)
        path.unlink()
