"""Reading an AdmissionReview."""

from collections.abc import Callable
from typing import Any, Generic, Literal, TypeVar

import msgspec

from qosgate.formats.json import Content, at_any_depth
from qosgate.kube.managed_fields import Managed
from qosgate.kube.pod import ApiStruct, Pod, from_builtins, json_decoder

T = TypeVar("T")

# More than etcd can store: a container takes at least 40 bytes of its 1.5 MiB.
MAX_CONTAINERS = 40_000

_LARGEST_LENIENT_BODY = 1 << 20


class ReviewError(Exception):
    """There is no answer to give. `status` is the HTTP status to send instead."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class GroupKind(ApiStruct):
    group: str = ""
    kind: str = ""


class UserInfo(ApiStruct):
    username: str = ""


class Request(msgspec.Struct, Generic[T], rename="camel", gc=False):
    uid: str
    kind: GroupKind = msgspec.field(default_factory=GroupKind)
    sub_resource: str = ""
    operation: str = ""
    name: str = ""
    namespace: str = ""
    user_info: UserInfo = msgspec.field(default_factory=UserInfo)
    dry_run: bool = False
    object: T | None = None
    old_object: T | None = None


class _Review(msgspec.Struct, Generic[T], rename="camel", gc=False):
    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: Request[T]


class WholeSpec(msgspec.Struct):
    """An object's spec with the fields that `Pod` skips."""

    spec: dict[str, Any] = {}


class Review:
    """Read as a pod's, which it nearly always is. Any other kind of object reads as a pod with an empty spec."""

    __slots__ = ("_body", "request")

    def __init__(self, body: Content) -> None:
        self._body = body
        self.request = self._read(_decode_pod_review)
        for pod in (self.request.object, self.request.old_object):
            if pod is not None and pod.spec.container_count > MAX_CONTAINERS:
                raise ReviewError(f"The pod has more than {MAX_CONTAINERS:,} containers.", 413)

    @property
    def pod(self) -> Pod:
        return self.request.object or Pod()

    @property
    def old_pod(self) -> Pod:
        return self.request.old_object or Pod()

    @property
    def namespace(self) -> str:
        return self.request.namespace or self.pod.metadata.namespace

    @property
    def is_resize(self) -> bool:
        return self.request.sub_resource == "resize"

    def claims_on_annotation(self, name: str) -> list[tuple[str | int, ...]]:
        """The paths in `managedFields` which show that the annotation was submitted, not added by a webhook."""
        if name not in self.pod.metadata.annotations or f"f:{name}".encode() not in self._body:
            return []
        return (self.read_as(Managed).object or Managed()).claims_on_annotation(name)

    def read_as(self, shape: type[T]) -> Request[T]:
        return self._read(json_decoder(_Review[shape]))  # type: ignore[valid-type]

    def _read(self, decode: Callable[[Content], _Review[T]]) -> Request[T]:
        try:
            return decode(self._body).request
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ReviewError(f"The body is not an admission.k8s.io/v1 AdmissionReview: {error!s:.300}") from None


_decode_strictly = json_decoder(_Review[Pod])


@at_any_depth
def _decode_pod_review(body: Content) -> _Review[Pod]:
    try:
        return _decode_strictly(body)
    except msgspec.ValidationError:
        # Mutation comes before validation, so `containers: null` does arrive.
        if len(body) > _LARGEST_LENIENT_BODY:
            raise
        return from_builtins(msgspec.json.decode(body), _Review[Pod])
