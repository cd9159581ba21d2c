"""Writing the answer to a review, within the API server's limits on warnings."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from qosgate.engine.decision import Decision
from qosgate.engine.findings import Finding
from qosgate.formats.text import printable, quoted

MOST_FINDINGS = 500
"""In a denial, a log line or an audit annotation."""

# Past 4096 characters in all, the API server cuts every warning short. Other webhooks need a share too.
_WARNING_CHARACTERS = 3000
_WARNING_ORDER = ("denied", "warned", "kept", "changed")
_ENFORCED = {"denied": "denies: ", "warned": "", "kept": "", "changed": ""}
_NOT_ENFORCED = {"denied": "would deny: ", "warned": "", "kept": "", "changed": "would change: "}


class Denial(msgspec.Struct, gc=False):
    message: str
    # With any other code, kubectl hides the message or calls the request malformed.
    code: int = 403
    reason: str = "Forbidden"
    status: str = "Failure"


class Answer(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    uid: str
    allowed: bool
    status: Denial | None = None
    patch_type: str | None = None
    patch: bytes | None = None
    warnings: list[str] = []
    audit_annotations: dict[str, str] = {}

    @property
    def result(self) -> str:
        if not self.allowed:
            return "denied"
        return "patched" if self.patch else "allowed"

    def encode(self) -> bytes:
        return msgspec.json.encode({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": self})


def patched(uid: str, patch: list[dict[str, Any]]) -> Answer:
    if not patch:
        return Answer(uid, allowed=True)
    return Answer(uid, allowed=True, patch_type="JSONPatch", patch=msgspec.json.encode(patch))


def denial(decision: Decision) -> Denial:
    denied = {(finding.rule, finding.container) for finding in decision.denials}
    # With the reason why a default that would have prevented a denial was not added.
    withheld = [each for each in decision.findings if each.outcome == "kept" and (each.rule, each.container) in denied]
    messages = [finding.message for finding in (*decision.denials, *withheld)]
    lines = messages[:MOST_FINDINGS]
    if len(messages) > len(lines):
        lines.append(f"There are {len(messages) - len(lines)} more findings.")
    denied_rules = {rule for rule, _ in denied}
    lines += [
        f"The exemption {quoted(exemption.name)} expired on {exemption.expires}."
        for exemption in decision.policy.expired
        if denied_rules.intersection(exemption.rules)
    ]
    return Denial("\n  - ".join(["the pod breaks the resource policy:", *lines]))


def warnings(findings: Sequence[Finding], *, enforced: bool, subject: str = "") -> list[str]:
    """The gravest first. Exemptions are left out: their owners know."""
    verbs = _ENFORCED if enforced else _NOT_ENFORCED
    lines = [
        f"qosgate{subject}: {verbs[outcome]}{finding.message}"
        for outcome in _WARNING_ORDER
        for finding in findings
        if finding.outcome == outcome
    ]
    whole = "".join(lines)
    return lines if len(whole) <= _WARNING_CHARACTERS and whole.isprintable() else _within_budget(lines)


def _within_budget(lines: Iterable[str]) -> list[str]:
    kept, dropped, room = [], 0, _WARNING_CHARACTERS
    for line in lines:
        room -= len(line)
        if room < 0:
            dropped += 1
        else:
            # The API server drops a warning that holds a control character.
            kept.append(printable(line))
    if dropped:
        kept.append(f"qosgate: There are {dropped} more findings. Run `qosgate check` to list them all.")
    return kept
