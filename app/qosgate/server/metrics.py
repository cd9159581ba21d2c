"""Prometheus metrics. Every label but the namespace comes from a fixed set, and namespaces are capped."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from qosgate.engine.decision import Decision
from qosgate.webhook.routing import ENDPOINTS

Samples = Mapping[tuple[str, ...], float]

_MOST_FINDING_SERIES = 20_000
_OVERFLOW_NAMESPACE = "(other)"
_LATENCY_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 3, math.inf)


class Metrics(Collector):
    """Counts in plain dicts: the client's labelled counters cost a review ten times as much."""

    def __init__(self, namespace_exists: Callable[[str], bool]) -> None:
        self._namespace_exists = namespace_exists
        self._reviews: dict[tuple[str, ...], int] = defaultdict(int)
        self._pods: dict[tuple[str, ...], int] = defaultdict(int)
        self._findings: dict[tuple[str, ...], int] = defaultdict(int)
        self._readings: list[Callable[[], Metric]] = []
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)
        self._durations: dict[str, list[int]] = defaultdict(lambda: [0] * len(_LATENCY_BUCKETS))
        self._seconds: dict[str, float] = defaultdict(float)
        self._readings.append(self._read_durations)
        self.expose("reviews_total", "Reviews answered.", self._reviews.copy, "endpoint", "result", "dry_run")
        self.expose("pods_total", "New pods judged.", self._pods.copy, "mode", "qos_before", "qos_after")
        self.expose(
            "findings_total",
            "Findings on pods. Outside enforce mode, what enforcing would do.",
            self._take_findings,
            *("rule", "outcome", "reason", "mode", "namespace"),
        )

    def expose(self, name: str, meaning: str, read: Callable[[], Samples], *labels: str) -> None:
        """Publish values that are read at each scrape. A name that ends in `_total` is a counter's."""

        def reading() -> Metric:
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(f"qosgate_{name}", meaning, labels=labels)
            for values, number in read().items():
                family.add_metric(values, number)
            return family

        self._readings.append(reading)

    def count_review(self, endpoint: str, result: str, dry_run: bool) -> None:
        self._reviews[endpoint, result, "true" if dry_run else "false"] += 1

    def time_review(self, endpoint: str, seconds: float) -> None:
        self._durations[endpoint][bisect_left(_LATENCY_BUCKETS, seconds)] += 1
        self._seconds[endpoint] += seconds

    def count_decision(self, namespace: str, decision: Decision, *, is_new_pod: bool) -> None:
        mode, namespace = decision.mode, namespace[:63]
        if is_new_pod:
            self._pods[mode, decision.qos_before, decision.qos_after] += 1
        for finding in decision.findings:
            key = (finding.rule, finding.outcome, finding.reason.code, mode, namespace)
            if len(self._findings) >= _MOST_FINDING_SERIES and key not in self._findings:
                key = (*key[:-1], _OVERFLOW_NAMESPACE)
            self._findings[key] += 1

    def collect(self) -> Iterator[Metric]:
        return (reading() for reading in self._readings)

    def describe(self) -> Iterable[Metric]:
        return ()

    def _read_durations(self) -> Metric:
        meaning = "Time from a review's arrival to its answer."
        family = HistogramMetricFamily("qosgate_review_duration_seconds", meaning, labels=["endpoint"])
        for endpoint in ENDPOINTS:
            buckets = zip(map(floatToGoString, _LATENCY_BUCKETS), accumulate(self._durations[endpoint]), strict=True)
            family.add_metric([endpoint], list(buckets), self._seconds[endpoint])
        return family

    def _take_findings(self) -> Samples:
        """A deleted namespace's series are shown one last time."""
        findings = self._findings.copy()
        for key in findings:
            if key[-1] != _OVERFLOW_NAMESPACE and not self._namespace_exists(key[-1]):
                self._findings.pop(key, None)
        return findings
