"""Raw JSON to and from the API server."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec

from qosgate.client.errors import ClusterError
from qosgate.client.login import Access, Target, find_target
from qosgate.client.transport import Transport, retry_after, without_passwords
from qosgate.kube.pod import ApiStruct, json_decoder

T = TypeVar("T")

_PAGE_SIZE = 250
_SILENCE_SECONDS = 30.0


@dataclass(frozen=True)
class Collection:
    """Objects of one resource: all of them, one namespace's, or the one with a name."""

    api_version: str
    resource: str
    namespace: str = ""
    name: str = ""
    label_selector: str = ""
    field_selector: str = ""

    @property
    def path(self) -> str:
        if not self.api_version:
            return f"/{self.resource}"
        root = "apis" if "/" in self.api_version else "api"
        scope = f"/namespaces/{quote(self.namespace, safe='')}" if self.namespace else ""
        return f"/{root}/{self.api_version}{scope}/{self.resource}"

    @property
    def query(self) -> dict[str, str]:
        if self.name:
            return {"fieldSelector": f"metadata.name={self.name}"}
        selectors = {"labelSelector": self.label_selector, "fieldSelector": self.field_selector}
        return {key: selector for key, selector in selectors.items() if selector}

    def __str__(self) -> str:
        group = self.api_version.rpartition("/")[0]
        parts = [self.resource, f".{group}" if group else "", f' "{self.name}"' if self.name else ""]
        return "".join(parts) + (f" in namespace {self.namespace}" if self.namespace else "")


class ListMetadata(ApiStruct):
    resource_version: str = ""
    continue_token: str = msgspec.field(default="", name="continue")
    remaining_item_count: int = 0


class ListPage(msgspec.Struct, Generic[T]):
    metadata: ListMetadata
    items: list[T]


class Status(ApiStruct):
    code: int = 0
    message: str = ""


class Client:
    def __init__(self, transport: Transport, target: Target) -> None:
        self._transport = transport
        self.context, self.default_namespace, self.server = target.context, target.namespace, str(transport.server)

    @asynccontextmanager
    async def request(
        self,
        verb: str,
        target: Collection,
        *,
        query: Mapping[str, str] | None = None,
        body: object = None,
        silence: float = _SILENCE_SECONDS,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """`verb` is the RBAC verb, so that a refusal can name the permission."""
        single = verb in ("get", "update", "patch", "delete")
        selector = target.query if verb in ("list", "watch") else {}
        method = {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE"}.get(verb, "GET")
        path = f"{target.path}/{quote(target.name, safe='')}" if single else target.path
        content = None if body is None else msgspec.json.encode(body)
        content_type = "application/merge-patch+json" if verb == "patch" else "application/json"
        with _explaining(f"{verb} {target}"):
            async with await self._transport.send(
                method, path, {**selector, **(query or {})}, silence, content, content_type
            ) as response:
                if response.status >= 300:
                    raise await _refusal(verb, target, response)
                yield response

    async def fetch(self, path: str, query: Mapping[str, str], silence: float) -> tuple[int, bytes]:
        """The status and the body of whatever answers there, such as a Service behind the server's proxy."""
        with _explaining(f"get {path}"):
            async with await self._transport.send("GET", path, query, silence) as response:
                return response.status, await response.read()

    async def call(self, verb: str, target: Collection, body: object = None, **query: str) -> dict[str, Any]:
        async with self.request(verb, target, query=query, body=body) as response:
            return json_decoder(dict[str, Any])(await response.read())

    async def delete(self, target: Collection, uid: str) -> None:
        """By its UID, since somebody else may have deleted or replaced it already."""
        try:
            await self.call("delete", target, {"preconditions": {"uid": uid}})
        except ClusterError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                raise

    async def get_if_present(self, target: Collection) -> dict[str, Any]:
        try:
            return await self.call("get", target)
        except ClusterError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return {}

    async def current_version(self, target: Collection) -> str:
        # With a selector, the server would search until it had found one.
        async with self.request("list", replace(target, field_selector=""), query={"limit": "1"}) as response:
            return json_decoder(ListPage[ApiStruct])(await response.read()).metadata.resource_version

    async def pages(self, target: Collection, shape: type[T]) -> AsyncIterator[ListPage[T]]:
        decode = json_decoder(ListPage[shape])  # type: ignore[valid-type]
        query = {"limit": str(_PAGE_SIZE)}
        while True:
            async with self.request("list", target, query=query) as response:
                page = decode(await response.read())
            yield page
            if not page.metadata.continue_token:
                return
            query["continue"] = page.metadata.continue_token


@asynccontextmanager
async def connect(access: Access) -> AsyncIterator[Client]:
    target = find_target(access)
    async with aiohttp.ClientSession() as session:
        yield Client(Transport(session, target), target)


@contextmanager
def _explaining(what: str) -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, OSError) as error:
        cause = without_passwords(str(error)) or "the API server does not answer"
        if isinstance(error, aiohttp.ClientConnectorError) and not isinstance(error, aiohttp.ClientSSLError):
            whose = "the proxy at " * isinstance(error, aiohttp.ClientProxyConnectionError)
            cause = f"there is no connection to {whose}{error.host}:{error.port} ({error.os_error})"
        raise ClusterError(f"Cannot {what}: {cause}.") from None
    except msgspec.DecodeError as error:
        raise ClusterError(f"Cannot {what}: the API server's answer is not valid: {error}.") from None


async def _refusal(verb: str, target: Collection, response: aiohttp.ClientResponse) -> ClusterError:
    try:
        detail = msgspec.json.decode(await response.read(), type=Status).message
    except msgspec.DecodeError:
        detail = response.reason or ""
    lacks_permission = response.status == HTTPStatus.FORBIDDEN and f"cannot {verb} resource" in detail
    message = f"Cannot {verb} {target}: the API server answered {response.status}: {detail.rstrip('.')}."
    if lacks_permission:
        message += f" Grant that user the RBAC permission to {verb} {target}."
    elif response.status == HTTPStatus.UNAUTHORIZED:
        message += " Log in again. If the kubeconfig has an OIDC token, any kubectl command renews it."
    return ClusterError(
        message, response.status, retry_after(response), answer=detail, lacks_permission=lacks_permission
    )
