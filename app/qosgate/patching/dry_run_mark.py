"""The mark with which `scan` and `plan` steer the webhook in a dry run. It counts nowhere else, so it grants nothing.

The pod comes already patched, or as the control that must stay unpatched. All that is left to do is to take off the
named containers the CPU limit that a LimitRange has filled in.
"""

from qosgate.kube.blocks import blocks_of
from qosgate.kube.pod import CPU, Pod
from qosgate.patching.documents import Edit

TRIAL_ANNOTATION = "qosgate.io/dry-run"


def trial_edits(pod: Pod) -> list[Edit]:
    freed = set(pod.metadata.annotations[TRIAL_ANNOTATION].split(","))
    return [
        ("remove", ("spec", *block.path, "resources", "limits", CPU), None)
        for block in blocks_of(pod.spec)
        if block.name in freed and CPU in block.limits
    ]
