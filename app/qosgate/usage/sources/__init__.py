"""Where usage comes from: Prometheus, or the kubelets. Both give a `History`, and all else is worked out from that."""

from collections.abc import Callable
from typing import Protocol

from qosgate.usage.history import History
from qosgate.usage.pods import Pods

CPU_METRIC = "container_cpu_usage_seconds_total"
PERIODS_METRIC = "container_cpu_cfs_periods_total"
THROTTLED_METRIC = "container_cpu_cfs_throttled_periods_total"
MEMORY_METRIC = "container_memory_working_set_bytes"

OnProgress = Callable[[int, int | None], None]


class UnreachableError(Exception):
    """This source can give nothing at all."""


class Source(Protocol):
    async def look(self, seconds: int, pods: Pods, progress: OnProgress) -> History:
        """What those pods use at present, over at least that long."""
