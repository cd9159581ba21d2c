"""Which workload a pod belonged to, though the pod is long gone."""

import re
from collections.abc import Collection, Mapping, Sequence

from qosgate.usage.pods import WorkloadKey
from qosgate.usage.sources.prometheus import Series

# Kubernetes' random strings have no vowels, which is what tells api's pods from api-worker's.
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
_AFTER_THE_NAME = {
    "Deployment": f"-{_RANDOM}{{5,10}}-",
    "Rollout": f"-{_RANDOM}{{5,10}}-",
    "CronJob": "-[0-9]{8,}(-[0-9]+)?-",
    "Job": "(-[0-9]+)?-",
    **dict.fromkeys(["DaemonSet", "ReplicaSet", "ReplicationController"], "-"),
}
_POD_NAMES = {kind: re.compile(f"{middle}{_RANDOM}{{5}}") for kind, middle in _AFTER_THE_NAME.items()}
_POD_NAMES["StatefulSet"] = re.compile("-[0-9]+")
_LONGEST_PREFIX = 58  # Of a generated name, before its five random characters.
_CUT_SHORT = re.compile(f"(-({_RANDOM}*|[0-9]*))?")

OWNER_METRICS = {"kube_pod_owner": "pod", "kube_replicaset_owner": "replicaset", "kube_job_owner": "job_name"}


class Ownership:
    """By the cluster for a running pod, else by kube-state-metrics, else by the pod's name."""

    def __init__(
        self,
        running: Mapping[str, WorkloadKey],
        owner_series: Mapping[str, Sequence[Series]],
        workloads: Collection[WorkloadKey] = (),
    ) -> None:
        self._running = running
        self._workloads = {*running.values(), *workloads}
        self._owners = {
            (kind, each.metric.get(OWNER_METRICS[metric], "")): (each.metric["owner_kind"], each.metric["owner_name"])
            for metric, kind in zip(OWNER_METRICS, ("Pod", "ReplicaSet", "Job"), strict=True)
            for each in owner_series.get(metric, ())
            if each.metric.get("owner_name", "<none>") != "<none>" and "owner_kind" in each.metric
        }
        self._long_names = [key for key in self._workloads if key[0] in _AFTER_THE_NAME and len(key[1]) > 45]

    def of(self, pod: str) -> WorkloadKey | None:
        if pod in self._running:
            return self._running[pod]
        if owner := self._owners.get(("Pod", pod)):
            top = self._owners.get(owner, owner)
            if top in self._workloads:
                return top
            if top != owner or owner[0] not in ("ReplicaSet", "Job"):
                return None
        return self._by_name(pod)

    def _by_name(self, pod: str) -> WorkloadKey | None:
        for dash in reversed([index for index, character in enumerate(pod) if character == "-"]):
            for kind, rest in _POD_NAMES.items():
                if (kind, pod[:dash]) in self._workloads and rest.fullmatch(pod, dash):
                    return kind, pod[:dash]
        if len(pod) != _LONGEST_PREFIX + 5:
            return None
        prefix = pod[:_LONGEST_PREFIX]
        fitting = [
            (kind, name)
            for kind, name in self._long_names
            if prefix.startswith(name[:_LONGEST_PREFIX]) and _CUT_SHORT.fullmatch(prefix, min(len(name), len(prefix)))
        ]
        return fitting[0] if len(fitting) == 1 else None
