"""What a handler is given, and what it gives back."""

from collections.abc import Callable
from datetime import datetime
from typing import Self

import msgspec

from qosgate.engine.decision import Decision
from qosgate.engine.facts import Facts
from qosgate.policy.matching import Policy
from qosgate.webhook.answer import MOST_FINDINGS, Answer
from qosgate.webhook.review import Review, ReviewError


class Context(msgspec.Struct, frozen=True, gc=False):
    """Everything outside the review that its answer may depend on."""

    loaded_policy: Policy | None
    policy_configmap: tuple[str, str] | None
    facts: Facts
    now: datetime

    @property
    def policy(self) -> Policy:
        if self.loaded_policy is None:
            # An error rather than an answer, so that the webhook's failurePolicy decides.
            raise ReviewError("qosgate has not loaded a valid policy yet. Its log says why.", 503)
        return self.loaded_policy


class LoggedDecision(msgspec.Struct, frozen=True, gc=False):
    """A decision that is to be logged and counted."""

    decision: Decision
    verdict: str
    """What enforcing says, whatever the mode."""
    findings_json: bytes

    @classmethod
    def of(cls, decision: Decision, *, is_denied: bool = False) -> Self:
        findings = msgspec.json.encode([finding.as_json() for finding in decision.findings[:MOST_FINDINGS]])
        return cls(decision, "deny" if is_denied else "allow", findings)


class Result(msgspec.Struct, frozen=True, gc=False):
    answer: Answer
    report: LoggedDecision | None = None


Handler = Callable[[Review, Context], Result]


def allow(review: Review, _: Context) -> Result:
    return Result(Answer(review.request.uid, allowed=True))
