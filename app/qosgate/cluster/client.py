"""Raw JSON over the Kubernetes client's connection and credentials. Its typed APIs would cost 55 MiB."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec
import yaml
from kubernetes.aio import config
from kubernetes.aio.client.api_client import ApiClient
from kubernetes.aio.client.configuration import Configuration

from qosgate.kube.pod import ApiStruct, json_decoder

T = TypeVar("T")

_PAGE_SIZE = 500
_CONNECT_SECONDS = 10
_SILENCE_SECONDS = 30.0


class ClusterError(Exception):
    """A failed call, in words for the operator. `status` is 0 where no answer came."""

    def __init__(
        self, message: str, status: int = 0, retry_after: float = 0, *, answer: str = "", lacks_permission: bool = False
    ) -> None:
        super().__init__(message)
        self.answer = answer
        """In the API server's own words."""
        self.lacks_permission = lacks_permission
        self.status = status
        self.retry_after = retry_after

    @property
    def is_refusal(self) -> bool:
        """Whether the same request would get the same answer."""
        return self.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, 422)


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


class Page(msgspec.Struct, Generic[T]):
    metadata: ListMetadata
    items: list[T]


class Status(ApiStruct):
    code: int = 0
    message: str = ""


class Client:
    def __init__(self, api: Any, default_namespace: str, context: str | None) -> None:
        self.context = context
        self._api = api
        self.default_namespace = default_namespace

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
        method, url, headers, _, _ = await self._api.param_serialize(
            {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE"}.get(verb, "GET"),
            f"{target.path}/{quote(target.name, safe='')}" if single else target.path,
            query_params=list({**selector, **(query or {})}.items()),
            header_params={"Content-Type": "application/merge-patch+json"} if verb == "patch" else {},
            auth_settings=["BearerToken"],
        )
        timeout = aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, sock_read=silence)
        try:
            answer = await self._api.call_api(method, url, headers, body, _request_timeout=timeout)
            async with answer.response as response:
                if response.status >= 300:
                    raise await _refusal(verb, target, response)
                yield response
        except (aiohttp.ClientError, OSError) as error:
            raise ClusterError(f"Cannot {verb} {target}: {str(error) or 'the API server does not answer'}.") from error
        except msgspec.DecodeError as error:
            raise ClusterError(f"Cannot {verb} {target}: the API server's answer is not valid: {error}.") from error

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
            return json_decoder(Page[ApiStruct])(await response.read()).metadata.resource_version

    async def pages(self, target: Collection, shape: type[T]) -> AsyncIterator[Page[T]]:
        decode = json_decoder(Page[shape])  # type: ignore[valid-type]
        query = {"limit": str(_PAGE_SIZE)}
        while True:
            async with self.request("list", target, query=query) as response:
                page = decode(await response.read())
            yield page
            if not page.metadata.continue_token:
                return
            query["continue"] = page.metadata.continue_token


@asynccontextmanager
async def connect(kubeconfig: str | None = None, context: str | None = None) -> AsyncIterator[Client]:
    """Find credentials as kubectl does: the given file, then KUBECONFIG or ~/.kube/config, then the pod's own."""
    paths = kubeconfig or os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")  # noqa: ASYNC240
    configuration, namespace = Configuration(), "default"
    try:
        if kubeconfig or any(map(os.path.exists, paths.split(os.pathsep))):
            loader = await config.load_kube_config(paths, context, configuration, persist_config=False)
            namespace = loader.current_context["context"].get("namespace", namespace)
            context = loader.current_context["name"]
            # Tokens from exec plugins expire, and the loader renews only those that have.
            configuration.refresh_api_key_hook = loader.load_and_set
        elif "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(configuration)
        else:
            raise ClusterError(f"There is no kubeconfig at {paths}, and this is not a pod. Pass --kubeconfig FILE.")
        api = ApiClient(configuration)
    except (config.ConfigException, OSError, yaml.YAMLError, TypeError) as error:
        raise ClusterError(f"Cannot use the kubeconfig {paths}: {error}") from error
    async with api:
        yield Client(api, namespace, context)


async def _refusal(verb: str, target: Collection, response: aiohttp.ClientResponse) -> ClusterError:
    try:
        detail = msgspec.json.decode(await response.read(), type=Status).message
    except msgspec.DecodeError:
        detail = response.reason or ""
    lacks_permission = response.status == HTTPStatus.FORBIDDEN and f"cannot {verb} resource" in detail
    message = f"Cannot {verb} {target}: the API server answered {response.status}: {detail.rstrip('.')}."
    if lacks_permission:
        message += f" Grant that user the RBAC permission to {verb} {target}."
    retry_after = response.headers.get("Retry-After", "")
    seconds = int(retry_after) if retry_after.isdecimal() else 0
    return ClusterError(message, response.status, seconds, answer=detail, lacks_permission=lacks_permission)
