"""The points in a pod's life at which it is judged."""

from enum import Enum


class Stage(Enum):
    CREATE = "The first mutating call, or a workload's next pod. LimitRanges have yet to fill in their defaults."
    REINVOCATION = "A later mutating call, about a pod whose limits the first has changed."
    VALIDATION = "Mutation is over. Where the mode is enforce, the pod is judged as it stands."
    FILE = "The changes are to be written into a manifest, where no webhook may follow them up."
    STORED = "The pod has all the defaults that it will get."
    MIRROR = "A kubelet reports a static pod."
    RESIZE = "A mutating call about a running pod, of which only the resources can change."
    RESIZE_VALIDATION = "The validating call about that pod."
    IN_PLACE = "A rollout is about to resize a running pod itself."

    @property
    def is_final(self) -> bool:
        return self is Stage.VALIDATION or self is Stage.RESIZE_VALIDATION

    @property
    def is_resize(self) -> bool:
        return self is Stage.RESIZE or self is Stage.RESIZE_VALIDATION

    @property
    def is_running(self) -> bool:
        return self.is_resize or self is Stage.IN_PLACE
