"""Prometheus metrics. Every label but the namespace comes from a fixed set, and namespaces are capped."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from qosgate.engine.decision import Decision
from qosgate.webhook.routing import ENDPOINTS

Samples = Mapping[tuple[str, ...], float]

_MOST_FINDING_SERIES = 20_000
_OVERFLOW_NAMESPACE = "(other)"
_LATENCY_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 3)


class Metrics(Collector):
    def __init__(self, namespace_exists: Callable[[str], bool]) -> None:
        self._namespace_exists = namespace_exists
        self._readings: list[Callable[[], Metric]] = []
        self.registry = registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        meaning = "Time from a review's arrival to its answer."
        durations = Histogram(
            "qosgate_review_duration_seconds", meaning, ["endpoint"], registry=registry, buckets=_LATENCY_BUCKETS
        )
        self._durations = {endpoint: durations.labels(endpoint) for endpoint in ENDPOINTS}
        self._reviews = self._counter("reviews", "Reviews answered.", "endpoint", "result", "dry_run")
        self._pods = self._counter("pods", "New pods judged.", "mode", "qos_before", "qos_after")
        meaning = "CPU limits of new pods, by what becomes of them. Outside enforce mode, by what would."
        self._limits = self._counter("cpu_limits", meaning, "mode", "fate")
        # Not a Counter, which can neither cap its series nor drop a deleted namespace's.
        self._findings: dict[tuple[str, ...], int] = {}
        meaning = "Findings on pods. Outside enforce mode, what enforcing would do."
        self.expose("findings_total", meaning, self._take_findings, "rule", "outcome", "reason", "mode", "namespace")

    def _counter(self, name: str, meaning: str, *labels: str) -> Callable[..., Counter]:
        """Gives the series for some values of the labels."""
        return cache(Counter(f"qosgate_{name}", meaning, labels, registry=self.registry).labels)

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
        self._reviews(endpoint, result, "true" if dry_run else "false").inc()

    def time_review(self, endpoint: str, seconds: float) -> None:
        self._durations[endpoint].observe(seconds)

    def count_decision(self, namespace: str, decision: Decision, *, is_new_pod: bool) -> None:
        mode, namespace = decision.mode, namespace[:63]
        if is_new_pod:
            self._pods(mode, decision.qos_before, decision.qos_after).inc()
            for fate in decision.limit_fates().values():
                self._limits(mode, fate).inc()
        for finding in decision.findings:
            key = (finding.rule, finding.outcome, finding.reason.code, mode, namespace)
            if len(self._findings) >= _MOST_FINDING_SERIES and key not in self._findings:
                key = (*key[:-1], _OVERFLOW_NAMESPACE)
            self._findings[key] = self._findings.get(key, 0) + 1

    def collect(self) -> Iterator[Metric]:
        return (reading() for reading in self._readings)

    def describe(self) -> Iterable[Metric]:
        return ()

    def _take_findings(self) -> Samples:
        """A deleted namespace's series are shown one last time."""
        findings = self._findings.copy()
        for key in findings:
            if key[-1] != _OVERFLOW_NAMESPACE and not self._namespace_exists(key[-1]):
                self._findings.pop(key, None)
        return findings
