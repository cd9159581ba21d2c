"""A decision as a JSON Patch.

A patch that does not apply fails the pod's creation even under `failurePolicy: Ignore`, so every path here
is derived from what the pod was seen to hold.
"""

from collections.abc import Iterable
from typing import Any

from qosgate.memo import Memo
from qosgate.pods.pod import Pod
from qosgate.policy.decision import Decision
from qosgate.policy.edits import Edit, Path, spec_edits
from qosgate.policy.record import RECORD_ANNOTATION, Record, read_record

Patch = list[dict[str, Any]]

_ANNOTATION_BYTES = 256 * 1024
_POINTERS = Memo[Path, str](lambda path: "/".join(["/spec", *map(str, path)]))
_RECORD_PATH = f"/metadata/annotations/{RECORD_ANNOTATION.replace('/', '~1')}"


def creation_patch(pod: Pod, decision: Decision, *, record_is_copied: bool = False) -> Patch:
    if not decision.changes:
        return []
    patch = spec_patch(spec_edits(decision.changes))
    if pod.status is not None and pod.status.qos_class:
        # The server stores a submitted class unchecked, and works it out only if there is none.
        patch.append({"op": "remove", "path": "/status/qosClass"})
    record = read_record(pod) or Record(1)
    record.add(decision.changes, is_copied=record_is_copied)
    return patch + record_patch(pod, record.text())


def spec_patch(edits: Iterable[Edit]) -> Patch:
    patch = []
    for op, path, value in edits:
        operation = {"op": op, "path": _POINTERS[path]}
        if op != "remove":
            operation["value"] = value
        patch.append(operation)
    return patch


def record_patch(pod: Pod, text: str) -> Patch:
    """Nothing where the record would take the pod past the cap on annotations."""
    annotations = {**pod.metadata.annotations, RECORD_ANNOTATION: text}
    if len("".join([*annotations, *annotations.values()]).encode()) > _ANNOTATION_BYTES:
        return []
    if pod.metadata.annotations:
        return [{"op": "add", "path": _RECORD_PATH, "value": text}]
    return [{"op": "add", "path": "/metadata/annotations", "value": annotations}]
