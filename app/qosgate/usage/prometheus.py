"""Prometheus' HTTP API, as people run it. Anything short of a whole answer is an error, never an empty result."""

import re
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Generic, TypeVar

import aiohttp
import msgspec

T = TypeVar("T")

_MATCHER = r"""\s*[a-zA-Z_]\w*\s*(?:=|!=|=~|!~)\s*(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')\s*"""
_TOO_MUCH = re.compile(r"too many samples|maximum number of|limit exceeded|exceeded .*limit|maxSamples", re.IGNORECASE)
_CONNECTIONS = 4


class QueryError(Exception):
    """This query failed, but another may not."""

    @property
    def asks_too_much(self) -> bool:
        return _TOO_MUCH.search(str(self)) is not None


class UnreachableError(Exception):
    """No query can succeed."""


@dataclass(frozen=True)
class Endpoint:
    url: str
    headers: Mapping[str, str]
    ca_file: Path | None
    matchers: str
    timeout: float


class Series(msgspec.Struct, gc=False):
    metric: dict[str, str]
    value: tuple[float, float] = (0, float("nan"))
    values: list[tuple[float, float]] = []


class _Result(msgspec.Struct):
    result: list[Series]


class _Answer(msgspec.Struct, Generic[T]):
    status: str
    data: T | None = None
    error: str = ""
    warnings: list[str] = []
    is_partial: bool = msgspec.field(default=False, name="isPartial")


def label_matchers(text: str) -> str:
    """Raises `ValueError` unless the text is only label matchers, since it goes into every query."""
    inner = text.strip().removeprefix("{").removesuffix("}")
    if bare := re.fullmatch(r"(\w+)=([\w.:/-]+)", inner):
        return f'{bare[1]}="{bare[2]}"'  # The shell has eaten the quotes.
    if inner and not re.fullmatch(f"{_MATCHER}(?:,{_MATCHER})*", inner):
        raise ValueError(f'{text!r} is not a list of label matchers such as cluster="prod"')
    return inner


class Prometheus:
    def __init__(self, session: aiohttp.ClientSession, endpoint: Endpoint) -> None:
        self._session = session
        self._endpoint = endpoint

    def selector(self, metric: str, *matchers: str) -> str:
        return f"{metric}{{{','.join(filter(None, [*matchers, self._endpoint.matchers]))}}}"

    async def instant(self, query: str, at: datetime) -> list[Series]:
        return (await self._ask("POST", "query", _Result, query=query, time=at.timestamp())).result

    async def over_time(self, query: str, start: datetime, end: datetime, step: int) -> list[Series]:
        times = {"start": start.timestamp(), "end": end.timestamp(), "step": step}
        return (await self._ask("POST", "query_range", _Result, query=query, **times)).result

    async def label_values(self, label: str, selector: str, start: datetime, end: datetime) -> list[str]:
        parameters = {"match[]": selector, "start": start.timestamp(), "end": end.timestamp()}
        return await self._ask("GET", f"label/{label}/values", list[str], **parameters)

    async def _ask(self, method: str, path: str, shape: type[T], **parameters: object) -> T:
        url, fields = f"{self._endpoint.url.rstrip('/')}/api/v1/{path}", {k: str(v) for k, v in parameters.items()}
        query, form = (fields, None) if method == "GET" else (None, fields)
        try:
            # No redirects: they would carry the extra headers to another host.
            async with self._session.request(method, url, params=query, data=form, allow_redirects=False) as response:
                status, body = response.status, await response.read()
        except TimeoutError:
            raise QueryError(f"there was no answer within {self._endpoint.timeout:g} s") from None
        except aiohttp.ClientConnectorError as error:
            raise UnreachableError(str(error)) from None
        except aiohttp.ClientError as error:
            raise QueryError(f"the answer broke off ({type(error).__name__})") from None
        if status in (401, 403):
            raise UnreachableError(f"it answered {status}. Check the token and the headers")
        try:
            answer = msgspec.json.decode(body, type=_Answer[shape], strict=False)  # type: ignore[valid-type]
        except msgspec.DecodeError:
            if status < 405:
                raise UnreachableError(
                    f"it answered {status}, but not as Prometheus' API does. Check the URL"
                ) from None
            raise self._failure(f"it was rejected with {status}", body.decode(errors="replace")) from None
        if answer.status != "success" or answer.data is None:
            raise self._failure(f"it was rejected with {status}", answer.error)
        if answer.warnings or answer.is_partial:
            raise self._failure("the answer was partial", "; ".join(answer.warnings))
        data: T = answer.data
        return data

    def _failure(self, what: str, words: str) -> QueryError:
        """A proxy's error page can echo the request's headers, and this text ends up in a report that is passed on."""
        for value in self._endpoint.headers.values():
            if secret := value.rpartition(" ")[2]:
                words = words.replace(secret, "***")
        return QueryError(f"{what}: {words.strip():.300}")


@asynccontextmanager
async def open_prometheus(endpoint: Endpoint) -> AsyncIterator[Prometheus]:
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=endpoint.ca_file), limit=_CONNECTIONS)
    timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=endpoint.timeout)
    async with aiohttp.ClientSession(
        connector=connector, headers=endpoint.headers, timeout=timeout, trust_env=True
    ) as session:
        yield Prometheus(session, endpoint)
