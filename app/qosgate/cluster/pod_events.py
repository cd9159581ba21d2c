"""The Event that tells a pod's team what qosgate did: writing it, and reading it back."""

from datetime import datetime
from typing import Any

from qosgate.client.api import Client, Collection
from qosgate.cluster.readers import events_if_allowed
from qosgate.engine.decision import Decision
from qosgate.formats.text import printable
from qosgate.kube.pod import Metadata

_SOURCE = "qosgate"
_MESSAGE_CHARACTERS = 1024
_ORDER = ("denied", "kept", "changed", "warned", "exempt")
_LEADS = {"denied": "denied, as "}


def pod_event(namespace: str, pod: Metadata, decision: Decision, now: datetime) -> dict[str, Any]:
    outcomes = {each.outcome for each in decision.findings}
    if decision.mode != "enforce":
        reason, lead = "ResourcesAudited", f"Nothing was changed, as the mode is {decision.mode}. If enforced: "
    else:
        reason, lead = "ResourcesChanged" if "changed" in outcomes else "ResourcesKept", ""
    findings = sorted(decision.findings, key=lambda each: _ORDER.index(each.outcome))
    messages = [_LEADS.get(each.outcome, "") + each.message for each in findings[:_MESSAGE_CHARACTERS]]
    time = now.strftime("%Y-%m-%dT%H:%M:%SZ")
    return {
        "metadata": {"generateName": f"{pod.name[:50].rstrip('.-')}-"},
        "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": pod.name, "uid": pod.uid},
        "type": "Warning" if "denied" in outcomes else "Normal",
        "reason": reason,
        "message": printable(lead + _as_many_as_fit(messages, _MESSAGE_CHARACTERS - len(lead))),
        "source": {"component": _SOURCE},
        "reportingComponent": _SOURCE,
        "count": 1,
        "firstTimestamp": time,
        "lastTimestamp": time,
    }


async def read_pod_events(client: Client, namespace: str) -> dict[str, str]:
    """Their messages, by the pod's UID."""
    target = Collection("v1", "events", namespace, field_selector=f"source={_SOURCE}")
    return {each.involved_object.uid: each.message async for each in events_if_allowed(client, target)}


def _as_many_as_fit(messages: list[str], room: int) -> str:
    rest = " `qosgate explain` has the rest."
    whole = " ".join(messages)
    if len(whole) <= room:
        return whole
    shown = messages[0][: room - len(rest)]
    for message in messages[1:]:
        if len(shown) + 1 + len(message) + len(rest) > room:
            break
        shown += f" {message}"
    return shown + rest
