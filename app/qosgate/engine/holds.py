"""The annotation by which a namespace keeps qosgate's hands off some of its workloads, or off all of them.

A rollout writes it when it puts limits back. It is on the namespace, because a GitOps sync would revert an edit of
the workload. Whoever may annotate the namespace can write it, and the most that it can do is keep a pod as it came.
"""

from collections.abc import Mapping

import msgspec

from qosgate.engine.refusals import workload_key
from qosgate.kube.namespace import HOLDS_ANNOTATION
from qosgate.kube.pod import Metadata
from qosgate.kube.workloads import workload_of

EVERY_WORKLOAD = "*"

Holds = Mapping[str, str]
"""Why each is held, by Kind/name or `EVERY_WORKLOAD`."""


def read_holds(text: str | None) -> Holds:
    """What cannot be read holds everything, since it was meant to hold something."""
    try:
        return msgspec.json.decode(text, type=dict[str, str]) if text else {}
    except msgspec.DecodeError:
        return {EVERY_WORKLOAD: f"the annotation {HOLDS_ANNOTATION} is not a JSON object of strings"}


def hold_on(metadata: Metadata, holds: Holds) -> str | None:
    """The key of the one that covers this pod."""
    kind, name = workload_of(metadata)
    keys = [f"{kind}/{name}", EVERY_WORKLOAD]
    # A pod names only its Job, whose name is its CronJob's and a time.
    if kind == "Job" and (of_cron_job := workload_key(kind, name)) != keys[0]:
        keys.insert(1, f"Cron{of_cron_job}")
    return next((key for key in keys if key in holds), None)
