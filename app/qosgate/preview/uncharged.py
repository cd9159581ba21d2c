"""The CPU that running pods request beyond what a quota on `limits.cpu` charges them, as when they have no limit."""

from collections import defaultdict

from qosgate.kube.blocks import blocks_of, pod_total
from qosgate.kube.pod import CPU, Pod, PodSpec
from qosgate.kube.qos import QosClass, qos_class
from qosgate.kube.quota import Quota


class UnchargedRequests:
    def __init__(self) -> None:
        self._pods: dict[str, list[tuple[PodSpec, QosClass, int]]] = defaultdict(list)

    def add(self, pod: Pod) -> None:
        spec, blocks = pod.spec, blocks_of(pod.spec)
        request, limit = (pod_total(blocks, "requests", CPU) or 0), (pod_total(blocks, "limits", CPU) or 0)
        # The overhead is added to the request, and to the limit only where there is one.
        amount = request - limit if limit else request + (spec.overhead or {}).get(CPU, 0)
        if amount > 0:
            scopes = PodSpec(
                active_deadline_seconds=spec.active_deadline_seconds,
                priority_class_name=spec.priority_class_name,
                affinity=spec.affinity,
            )
            self._pods[pod.metadata.namespace].append((scopes, qos_class(blocks), amount))

    def under(self, quota: Quota, namespace: str) -> int:
        pods = self._pods.get(namespace, ())
        return sum(amount for spec, qos, amount in pods if quota.covers(spec, qos))
