"""What the API server's Priority plugin fills in, which a pod template does not show."""

from collections.abc import Collection

from qosgate.kube.pod import ApiStruct, Identity, PodSpec


class PriorityClass(ApiStruct):
    metadata: Identity
    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""


def fill_in_priority(spec: PodSpec, classes: Collection[PriorityClass]) -> None:
    name = spec.priority_class_name
    candidates = [each for each in classes if (each.metadata.name == name if name else each.global_default)]
    if chosen := min(candidates, key=lambda each: each.value, default=None):
        spec.priority_class_name = chosen.metadata.name
        spec.preemption_policy = spec.preemption_policy or chosen.preemption_policy
