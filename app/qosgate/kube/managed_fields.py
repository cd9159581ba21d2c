"""Who has written an annotation. The API server notes that before any webhook runs, so it shows only the author."""

from typing import Any

import msgspec

from qosgate.kube.pod import ApiStruct


class _Entry(ApiStruct):
    fields_v1: dict[str, Any] = {}


class _Metadata(ApiStruct):
    managed_fields: tuple[_Entry, ...] = ()


class Managed(ApiStruct):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)

    def claims_on_annotation(self, name: str) -> list[tuple[str | int, ...]]:
        """The paths that would have to go for no field manager to own the annotation."""
        paths: list[tuple[str | int, ...]] = []
        for index, entry in enumerate(self.metadata.managed_fields):
            metadata = entry.fields_v1.get("f:metadata")
            annotations = metadata.get("f:annotations") if isinstance(metadata, dict) else None
            if isinstance(metadata, dict) and isinstance(annotations, dict) and f"f:{name}" in annotations:
                # A parent that was left empty would be a claim on all of it.
                steps = ["f:metadata", "f:annotations", f"f:{name}"]
                if len(annotations) == 1:
                    steps = steps[:2] if len(metadata) > 1 else steps[:1]
                paths.append(("metadata", "managedFields", index, "fieldsV1", *steps))
        return paths
