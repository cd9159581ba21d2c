"""The fields of an Event that qosgate reads."""

from datetime import datetime

import msgspec

from qosgate.kube.pod import ApiStruct, Identity


class ObjectReference(ApiStruct):
    kind: str = ""
    name: str = ""
    uid: str = ""


class Event(ApiStruct):
    metadata: Identity
    involved_object: ObjectReference = msgspec.field(default_factory=ObjectReference)
    message: str = ""
    count: int = 0
    last_timestamp: datetime | None = None
    event_time: datetime | None = None
