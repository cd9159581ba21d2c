"""Under a LimitRange's default, a limit is removed only by the second mutating call.

Removed by the first, it would be refilled with the default, and stay so if the second call failed. Left in place, the
worst that can happen is that the author's limit stays. But the API server calls again only if it has changed the pod
itself. So the first call takes out `preemptionPolicy`, which the Priority plugin always fills in again.
Should it not, as when this was the second call after all, a pod without that field preempts as it would have.
"""

from collections.abc import Collection, Sequence

from qosgate.engine.changes import Change, is_removal
from qosgate.kube.limitrange import would_replace_limit
from qosgate.kube.pod import CPU, Pod
from qosgate.kube.quantity import Quantity
from qosgate.patching.documents import Edit


def edit_for_a_second_call(pod: Pod, changes: Sequence[Change], defaults: Collection[Quantity | None]) -> Edit | None:
    """None where the limits can go at once: the default is what they are, or that plugin is off."""
    if not would_replace_limit((each.block for each in changes if is_removal(each)), CPU, defaults):
        return None
    return ("remove", ("spec", "preemptionPolicy"), None) if pod.spec.preemption_policy else None
