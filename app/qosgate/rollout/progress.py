"""What a rollout keeps on its namespace: the label that the policy selects by, its progress, and what it holds."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from qosgate.engine.holds import Holds, read_holds
from qosgate.kube.namespace import HOLDS_ANNOTATION

MODE_LABEL = "qosgate.io/mode"
FIELD_MANAGER = "qosgate-rollout"

_ANNOTATION = "qosgate.io/rollout"


class InvalidProgressError(Exception):
    """Somebody has edited the annotation."""


class Progress(msgspec.Struct, rename="camel", omit_defaults=True, frozen=True):
    previous_mode: str | None = None
    """The label's value before the rollout."""
    watching: tuple[str, ...] = ()
    """Workloads, as Kind/name, that were restarted and have not yet been seen to stay healthy."""
    put_back: dict[str, str] = {}
    """Those that failed and were given an opt-out in their templates, and how they failed."""
    runner: str = ""
    """The run that is at work here."""
    beat: int = 0
    """When that last said so, in seconds since 1970."""


@dataclass(frozen=True)
class NamespaceState:
    label: str | None = None
    progress: Progress | None = None
    """None unless a rollout has been started, and not undone."""
    holds: Holds = field(default_factory=dict)
    version: str = field(default="", compare=False)
    has_anothers_label: bool = field(default=False, compare=False)
    """Whether something else has written the label too, and so may write it again."""

    def patch(self) -> dict[str, Any]:
        """In one write, so that the label's earlier value cannot be lost."""
        texts = {
            _ANNOTATION: None if self.progress is None else msgspec.json.encode(self.progress).decode(),
            HOLDS_ANNOTATION: msgspec.json.encode(self.holds, order="sorted").decode() if self.holds else None,
        }
        return {"metadata": {"resourceVersion": self.version, "labels": {MODE_LABEL: self.label}, "annotations": texts}}


def state_of(namespace: dict[str, Any]) -> NamespaceState:
    metadata = namespace["metadata"]
    annotations = metadata.get("annotations", {})
    try:
        text = annotations.get(_ANNOTATION)
        progress = None if text is None else msgspec.json.decode(text, type=Progress)
    except msgspec.DecodeError as error:
        raise InvalidProgressError(
            f"The annotation {_ANNOTATION} of namespace {metadata['name']} is not valid: {error}. Remove it."
        ) from None
    writers = [
        each.get("manager", "")
        for each in metadata.get("managedFields", ())
        if f"f:{MODE_LABEL}" in each.get("fieldsV1", {}).get("f:metadata", {}).get("f:labels", ())
    ]
    is_applied = MODE_LABEL in annotations.get("kubectl.kubernetes.io/last-applied-configuration", "")
    return NamespaceState(
        metadata.get("labels", {}).get(MODE_LABEL),
        progress,
        read_holds(annotations.get(HOLDS_ANNOTATION)),
        metadata["resourceVersion"],
        is_applied or not all(each.startswith("qosgate") for each in writers),
    )
