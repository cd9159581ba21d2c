"""Most pods are one more replica of a known workload. They get the answer that the first one got."""

import re
from collections.abc import Hashable
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from qosgate.webhook.handler import Context, Handler, Result
from qosgate.webhook.review import Outline, Review

_MOST_CONTROLLERS = 10_000
_MOST_ANSWERS = 128
_LARGEST_BODY = 32 << 10
# The volume of the service account's token, and its mounts, have a random name. No patch and no rule uses it.
# The opening quote is looked for last, since JSON is full of them.
_TOKEN_VOLUME = re.compile(rb'kube(?<="kube)-api-access-[a-z0-9]{5}","(?=projected"|readOnly")')


class _Known(NamedTuple):
    context: Context
    result: Result


class Replicas:
    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._known: dict[Hashable, _Known] = {}

    def handle(self, handler: Handler, review: Review, context: Context) -> Result:
        # Whether a refusal still counts depends on the second.
        if context.facts.refusals.value or not self._has_siblings(handler, review):
            return handler(review, context)
        key = handler, _likeness(review)
        if (known := self._known.get(key)) and _is_unchanged(known.context, context):
            return Result(replace(known.result.answer, uid=review.request.uid), known.result.report)
        result = handler(review, context)
        if len(self._known) >= _MOST_ANSWERS:
            self._known.clear()
        self._known[key] = _Known(context, result)
        return result

    def _has_siblings(self, handler: Handler, review: Review) -> bool:
        """Keeping an answer costs a fifth of a review, so it waits for a controller's second pod."""
        request, owner = review.request, review.metadata.controller
        if owner is None or (request.operation, request.kind.kind) != ("CREATE", "Pod") or review.size > _LARGEST_BODY:
            return False
        if (controller := hash((handler, review.namespace, owner.name))) in self._seen:
            return not review.may_claim_record
        if len(self._seen) >= _MOST_CONTROLLERS:
            self._seen.clear()
        self._seen.add(controller)
        return False


def _likeness(review: Review) -> Hashable:
    """All that a handler reads of a controller's new pod, which leaves out its name."""
    request, pod = review.request, review.request.object or Outline()
    return (
        (review.namespace, request.user_info.username, request.dry_run),
        msgspec.json.encode([pod.metadata.controller, pod.metadata.labels, pod.metadata.annotations, pod.status]),
        _TOKEN_VOLUME.sub(b"", pod.spec),
    )


def _is_unchanged(old: Context, new: Context) -> bool:
    """An exemption expires at midnight."""
    return old.loaded_policy is new.loaded_policy and old.facts == new.facts and old.now.date() == new.now.date()
