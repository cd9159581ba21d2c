"""What `fix` wants of an object."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from qosgate.engine.decision import Decision
from qosgate.engine.quota_file import VOLUME
from qosgate.formats.yaml import YamlError
from qosgate.kube.custom_workloads import KNATIVE
from qosgate.kube.pod import Pod
from qosgate.kube.workloads import Workload
from qosgate.manifests.edit.differences import differences, merge_edits
from qosgate.manifests.edit.texts import rooted, with_edits
from qosgate.manifests.read.items import Item
from qosgate.manifests.read.objects import read_object
from qosgate.patching.documents import Edit, found_at
from qosgate.patching.edits import pod_edits


@dataclass(frozen=True)
class PodRewrite:
    item: Item
    pod: Pod
    decision: Decision
    decide: Callable[[Pod], Decision]
    """For another pod in the same place."""
    fits_any_patch = False

    def edits(self, manifest: Any, *, is_deployed: bool) -> list[Edit]:
        pod, decision, path = self.pod, self.decision, self.item.template_path
        if not is_deployed:
            if (written := _pod_in(manifest)) is None:
                return []
            # With the labels that it will have, since the policy may select by them.
            metadata = replace(pod.metadata, annotations=pod.metadata.annotations | written.metadata.annotations)
            spec = replace(written.spec, priority_class_name=pod.spec.priority_class_name)
            pod, decision = written, self.decide(Pod(metadata, spec))
        edits = pod_edits(pod, decision.changes)
        if not found_at(manifest, (*path, "metadata")):
            # A Job's template often has no metadata to put annotations in.
            edits = [
                (op, at[:1], {at[1]: value}) if at[0] == "metadata" else (op, at, value) for op, at, value in edits
            ]
        if self.item.identity.group == KNATIVE:
            edits = [(op, at, _projected(value)) for op, at, value in edits]
        return rooted(path, edits)


@dataclass(frozen=True)
class ObjectRewrite:
    """For a change that is the same in any manifest of the object, and that may go into any of its patches."""

    change: Callable[[Any], object]
    """Edits a manifest in place."""
    words: str = ""
    fits_any_patch = True

    def edits(self, manifest: Any, *, is_deployed: bool) -> list[Edit]:
        changed = with_edits(manifest, ())
        self.change(changed)
        found = [each for each in differences(manifest, changed) if each.path[0] != "status"]
        # Additions first, so that no mapping is empty on the way.
        return sorted((edit for each in found for edit in merge_edits(manifest, each)), key=lambda edit: edit[0])


def _pod_in(manifest: Any) -> Pod | None:
    try:
        reading = read_object(manifest, "")
    except YamlError:
        return None
    return reading.value.pod if reading and isinstance(reading.value, Workload) else None


def _projected(value: Any) -> Any:
    """Knative takes the downward API only in a projected volume. That needs another name, as qosgate never edits it."""
    if isinstance(value, list):
        return list(map(_projected, value))
    if not isinstance(value, dict) or value.get("name") != VOLUME:
        return value
    renamed = {**value, "name": f"{VOLUME}-projected"}
    if "downwardAPI" in renamed:
        renamed["projected"] = {"sources": [{"downwardAPI": renamed.pop("downwardAPI")}]}
    return renamed
