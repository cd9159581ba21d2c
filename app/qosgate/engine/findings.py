"""One thing that there is to say about a pod, and how it is put into a sentence."""

from typing import Any, Literal

import msgspec

from qosgate.engine.reasons import Explanation, Reason
from qosgate.kube.blocks import Block, ValueKey

Outcome = Literal["changed", "kept", "warned", "denied", "exempt"]


class Finding(msgspec.Struct, frozen=True, gc=False):
    rule: str
    outcome: Outcome
    reason: Reason
    container: str | None
    message: str
    setting: str | None = None
    """The key of the policy that decides it."""
    explanation: Explanation | None = None
    """Why, if the outcome is "kept", or if a limit is raised rather than removed."""
    about: ValueKey | None = None

    @property
    def cause(self) -> str:
        """The message without the container, so that it reads the same for all that one thing holds."""
        if self.explanation is None:
            return self.message.removesuffix(".")
        return ". ".join(filter(None, [self.explanation.wording, self.explanation.remedy]))

    @property
    def blocker(self) -> str | None:
        """What `scan` calls it, if it keeps a namespace from being ready. A limit that is raised is held by nothing."""
        return None if self.outcome == "changed" else self.reason.blocker

    def as_json(self) -> dict[str, Any]:
        return {
            "rule": self.rule,
            "outcome": self.outcome,
            "reason": self.reason.code,
            "container": self.container,
            "message": self.message,
            "setting": self.setting,
        }


def finding(
    rule: str,
    outcome: Outcome,
    block: Block | None,
    explanation: Explanation,
    setting: str | None = None,
    about: ValueKey | None = None,
) -> Finding:
    """The wording continues from the block's name, or from "the pod". A rule's `setting` is cited at the end."""
    subject, container = (block.title, block.name) if block else ("the pod", None)
    remedy = explanation.remedy and f". {explanation.remedy}"
    citation = f" ({setting})" if setting else ""
    message = f"{subject} {explanation.wording}{remedy}{citation}."
    return Finding(rule, outcome, explanation.reason, container, message, setting or explanation.setting, about=about)


def kept(rule: str, block: Block, what: str, why: Explanation, about: ValueKey) -> Finding:
    """`what` is how the block stays, such as "keeps its CPU limit of 2"."""
    message = f"{block.title} {what}: {why.wording}{why.remedy and '. '}{why.remedy}."
    return Finding(rule, "kept", why.reason, block.name, message, why.setting, why, about)
