"""Most pods are one more replica of a known workload. They get the answer that the first one got."""

import re
from collections.abc import Hashable
from typing import NamedTuple

from msgspec.structs import replace

from qosgate.webhook.handler import Context, Handler, Result
from qosgate.webhook.review import Review

_MOST_WORKLOADS = 128
_LARGEST_BODY = 32 << 10
# The volume of the service account's token, and its mounts, have a random name. No patch and no rule uses it.
_TOKEN_VOLUME = re.compile(rb'"kube-api-access-[a-z0-9]{5}","(?=projected"|readOnly")')


class _Known(NamedTuple):
    context: Context
    result: Result


class Replicas:
    def __init__(self) -> None:
        self._known: dict[Hashable, _Known] = {}

    def handle(self, handler: Handler, review: Review, context: Context) -> Result:
        # Whether a refusal still counts depends on the second.
        if context.facts.refusals.value or (likeness := _likeness(review)) is None:
            return handler(review, context)
        known = self._known.get((handler, likeness))
        if known is None or not _is_unchanged(known.context, context):
            result = handler(review, context)
            if len(self._known) >= _MOST_WORKLOADS:
                del self._known[next(iter(self._known))]
            self._known[handler, likeness] = _Known(context, result)
            return result
        return Result(replace(known.result.answer, uid=review.request.uid), known.result.report)


def _likeness(review: Review) -> Hashable | None:
    """All that a handler reads of a controller's new pod, which leaves out its name. None for any other review."""
    request, pod = review.request, review.request.object
    if request.operation != "CREATE" or request.kind.kind != "Pod" or review.size > _LARGEST_BODY or pod is None:
        return None
    if (owner := pod.metadata.controller) is None or review.may_claim_record:
        return None
    return (
        (review.namespace, request.user_info.username, request.dry_run, owner.api_version, owner.kind, owner.name),
        tuple(pod.metadata.labels.items()),
        tuple(pod.metadata.annotations.items()),
        pod.status and pod.status.qos_class,
        _TOKEN_VOLUME.sub(b"", pod.spec),
    )


def _is_unchanged(old: Context, new: Context) -> bool:
    """An exemption expires at midnight."""
    return old.loaded_policy is new.loaded_policy and old.facts == new.facts and old.now.date() == new.now.date()
