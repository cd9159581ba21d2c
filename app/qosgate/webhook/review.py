"""Reading an AdmissionReview."""

from collections.abc import Callable
from typing import Any, Generic, Literal, TypeVar

import msgspec

from qosgate.formats.json import Content, at_any_depth
from qosgate.kube.managed_fields import Managed
from qosgate.kube.pod import ApiStruct, Metadata, Pod, PodSpec, PodStatus, json_decoder, without_nulls
from qosgate.patching.record import RECORD_ANNOTATION

T = TypeVar("T")

# More than etcd can store: a container takes at least 40 bytes of its 1.5 MiB.
MAX_CONTAINERS = 40_000

_LARGEST_LENIENT_BODY = 1 << 20
_CLAIM_ON_RECORD = f"f:{RECORD_ANNOTATION}".encode()
_NO_POD = Pod()
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError)


class ReviewError(Exception):
    """There is no answer to give. `status` is the HTTP status to send instead."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class RequestKind(ApiStruct):
    group: str = ""
    kind: str = ""


class UserInfo(ApiStruct):
    username: str = ""


class Request(msgspec.Struct, Generic[T], rename="camel", gc=False):
    uid: str
    kind: RequestKind = msgspec.field(default_factory=RequestKind)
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


class Outline(ApiStruct):
    """Any object, with its spec still unread."""

    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: msgspec.Raw = msgspec.Raw(b"{}")
    status: PodStatus | None = None


class Review:
    """Read as a pod's, which it nearly always is. Any other kind of object reads as a pod with an empty spec."""

    __slots__ = ("_body", "_pods", "metadata", "namespace", "request")

    def __init__(self, body: Content) -> None:
        self._body = body
        self._pods: tuple[Pod, Pod] | None = None
        self.request = _leniently(_decode_review, body).request
        self.metadata = (self.request.object or Outline()).metadata
        self.namespace = self.request.namespace or self.metadata.namespace

    @property
    def pod(self) -> Pod:
        return (self._pods or self._read_pods())[0]

    @property
    def old_pod(self) -> Pod:
        return (self._pods or self._read_pods())[1]

    @property
    def size(self) -> int:
        return len(self._body)

    @property
    def is_resize(self) -> bool:
        return self.request.sub_resource == "resize"

    @property
    def creates_for_real(self) -> bool:
        return self.request.operation == "CREATE" and not self.request.dry_run

    @property
    def may_claim_record(self) -> bool:
        return RECORD_ANNOTATION in self.metadata.annotations and _CLAIM_ON_RECORD in self._body

    def claims_on_record(self) -> list[tuple[str | int, ...]]:
        """The paths in `managedFields` which show that the record was submitted, not added by a webhook."""
        if not self.may_claim_record:
            return []
        return (self.read_as(Managed).object or Managed()).claims_on_annotation(RECORD_ANNOTATION)

    def read_as(self, shape: type[T]) -> Request[T]:
        try:
            return json_decoder(_Review[shape])(self._body).request  # type: ignore[valid-type]
        except _UNREADABLE as error:
            raise _not_a_review(error) from None

    def _read_pods(self) -> tuple[Pod, Pod]:
        self._pods = _pod_of(self.request.object), _pod_of(self.request.old_object)
        return self._pods


_decode_review, _decode_spec = json_decoder(_Review[Outline]), json_decoder(PodSpec)


def _pod_of(outline: Outline | None) -> Pod:
    if outline is None:
        return _NO_POD
    spec = _leniently(_decode_spec, outline.spec)
    if spec.container_count > MAX_CONTAINERS:
        raise ReviewError(f"The pod has more than {MAX_CONTAINERS:,} containers.", 413)
    return Pod(outline.metadata, spec, outline.status)


def _leniently(decode: Callable[[Content], T], content: Any) -> T:
    try:
        try:
            return decode(content)
        except msgspec.ValidationError:
            # Mutation comes before validation, so `containers: null` does arrive.
            if len(content) > _LARGEST_LENIENT_BODY:
                raise
            return decode(_without_nulls(bytes(content)))
    except _UNREADABLE as error:
        raise _not_a_review(error) from None


@at_any_depth
def _without_nulls(content: Content) -> bytes:
    return msgspec.json.encode(without_nulls(msgspec.json.decode(content) or {}))


def _not_a_review(error: Exception) -> ReviewError:
    return ReviewError(f"The body is not an admission.k8s.io/v1 AdmissionReview: {error!s:.300}")
