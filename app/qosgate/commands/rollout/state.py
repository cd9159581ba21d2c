"""What a rollout keeps on its namespace: the label that the policy selects by, and an annotation of its own."""

from dataclasses import replace

import msgspec

from qosgate.client.api import Client
from qosgate.cluster.cache import NAMESPACES
from qosgate.commands.errors import CommandError

MODE_LABEL = "qosgate.io/mode"

_ANNOTATION = "qosgate.io/rollout"


class Progress(msgspec.Struct, rename="camel", omit_defaults=True):
    previous_mode: str | None = None
    """The label's value before the rollout."""
    watching: list[str] = []
    """Workloads, as Kind/name, that were restarted and have not yet been seen to stay healthy."""
    put_back: dict[str, str] = {}
    """Those that failed, and how."""


class NamespaceState:
    def __init__(self, client: Client, name: str, label: str | None, progress: Progress | None) -> None:
        self.name = name
        self.label = label
        self.is_started = progress is not None
        self.progress = progress or Progress(None if label == "enforce" else label)
        self._client = client

    async def save(self, **more_metadata: object) -> None:
        await self._write({"annotations": {_ANNOTATION: msgspec.json.encode(self.progress).decode()}, **more_metadata})

    async def set_label(self, mode: str | None) -> None:
        """In one write with the annotation, so that the earlier value cannot be lost."""
        await self.save(labels={MODE_LABEL: mode})
        self.label = mode

    async def clear(self) -> None:
        await self._write({"annotations": {_ANNOTATION: None}})

    async def _write(self, metadata: object) -> None:
        await self._client.call("patch", replace(NAMESPACES, name=self.name), {"metadata": metadata})


async def read_state(client: Client, namespace: str) -> NamespaceState:
    metadata = (await client.call("get", replace(NAMESPACES, name=namespace)))["metadata"]
    text = metadata.get("annotations", {}).get(_ANNOTATION)
    try:
        progress = None if text is None else msgspec.json.decode(text, type=Progress)
    except msgspec.DecodeError as error:
        raise CommandError(
            f"The annotation {_ANNOTATION} of namespace {namespace} is not valid: {error}. Remove it."
        ) from None
    return NamespaceState(client, namespace, metadata.get("labels", {}).get(MODE_LABEL), progress)
