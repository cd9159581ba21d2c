"""The fields of an Event that qosgate reads."""

import msgspec

from qosgate.kube.pod import ApiStruct, Identity

_MESSAGE_CHARACTERS = 4096  # Anybody can store a megabyte.


class ObjectReference(ApiStruct):
    kind: str = ""
    name: str = ""
    uid: str = ""


class Event(ApiStruct):
    metadata: Identity
    involved_object: ObjectReference = msgspec.field(default_factory=ObjectReference)
    message: str = ""
    count: int = 0
    # As text, since anybody can write a year that Python does not have.
    last_timestamp: str | None = None
    event_time: str | None = None

    def __post_init__(self) -> None:
        self.message = self.message[:_MESSAGE_CHARACTERS]
