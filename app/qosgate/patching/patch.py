"""A decision as a JSON Patch.

A patch that does not apply fails the pod's creation even under `failurePolicy: Ignore`, so every path here
is derived from what the pod was seen to hold.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from qosgate.engine.decision import Decision
from qosgate.kube.pod import Pod
from qosgate.memo import Memo
from qosgate.patching.edits import Edit, Path, spec_edits
from qosgate.patching.record import RECORD_ANNOTATION, Record, read_record

Patch = list[dict[str, Any]]

_ANNOTATION_BYTES = 256 * 1024


def _pointer(path: Path) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


_POINTERS = Memo[Path, str](lambda path: _pointer(("spec", *path)))
_RECORD_PATH = _pointer(("metadata", "annotations", RECORD_ANNOTATION))


def creation_patch(pod: Pod, decision: Decision, authors_claims: Sequence[Path] = ()) -> Patch:
    """`authors_claims` are the parts of `managedFields` which show that the pod's record was submitted with it."""
    if not decision.changes:
        return []
    patch = spec_patch(spec_edits(decision.changes))
    if pod.status is not None and pod.status.qos_class:
        # The server stores a submitted class unchecked, and works it out only if there is none.
        patch.append({"op": "remove", "path": "/status/qosClass"})
    # A submitted record is about some other pod. It is replaced and disowned, so that later calls know ours.
    record = (None if authors_claims else read_record(pod)) or Record(1)
    record.add(decision.changes)
    if recording := record_patch(pod, record.text()):
        patch += recording + [{"op": "remove", "path": _pointer(path)} for path in authors_claims]
    return patch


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
