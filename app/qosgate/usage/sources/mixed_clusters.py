"""Notices a store that holds more than one cluster. Their series would be merged, and every figure be wrong."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from qosgate.formats.text import quoted
from qosgate.usage.sources.prometheus import Series

_NAMES = (
    "cluster",
    "cluster_name",
    "cluster_id",
    "clusterName",
    "k8s_cluster",
    "k8s_cluster_name",
    "kubernetes_cluster",
)
# Within one cluster these can differ from pod to pod, so they tell only where one pod's name has two values.
_HINTS = ("env", "environment", "region", "location", "datacenter", "site", "project_id", "tenant_id")
CLUSTER_LABELS = _NAMES + _HINTS

_VALUES_SHOWN = 5


def mixed_clusters(found: Sequence[Series], running_pods: Collection[str]) -> str | None:
    """`found` has a series for each pod and value of those labels."""
    for label in CLUSTER_LABELS:
        by_pod = defaultdict(set)
        for each in found:
            if value := each.metric.get(label):
                by_pod[each.metric.get("namespace"), each.metric.get("pod")].add(value)
        values = set().union(*by_pod.values())
        if len(values) > 1 and (label in _NAMES or any(len(each) > 1 for each in by_pod.values())):
            ours = Counter(value for (_, pod), each in by_pod.items() if pod in running_pods for value in each)
            (best, most), *others = ours.most_common(2) or [("", 0)]
            choice = quoted(best) if most > sum(count for _, count in others) else '"NAME"'
            return (
                f"The store holds {len(values):,} clusters, which the label {label} tells apart: "
                f"{', '.join(map(quoted, sorted(values)[:_VALUES_SHOWN]))}. "
                f"Pass --prometheus-selector '{label}={choice}'."
            )
    return None
