"""Prometheus' HTTP API, as people run it. Anything short of a whole answer is an error, never an empty result."""

import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from http import HTTPStatus
from pathlib import Path

import aiohttp
import msgspec

from qosgate.client.retry import BusyError, retrying
from qosgate.usage.sources import UnreachableError

_MATCHER = r"""\s*[a-zA-Z_]\w*\s*(?:=|!=|=~|!~)\s*(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')\s*"""
_TOO_MUCH = re.compile(
    r"too many samples|maximum number of|limit exceeded|exceeded .*limit|maxSamples|too long|too large", re.IGNORECASE
)
_CONNECTIONS = 4


class QueryError(Exception):
    """This query failed, but another may not."""

    def __init__(self, message: str, *, asks_too_much: bool = False) -> None:
        super().__init__(message)
        self.asks_too_much = asks_too_much


Sender = Callable[[str, Mapping[str, str]], Awaitable[tuple[int, bytes]]]
"""Takes a path below the store's own, and the fields of a query. Gives the status and the body."""


@dataclass(frozen=True)
class Endpoint:
    url: str | None = None
    service: str | None = None
    """NAMESPACE/NAME:PORT with any path prefix, to reach through the API server. With neither, one is looked for."""
    headers: Mapping[str, str] = field(default_factory=dict)
    ca_file: Path | None = None
    matchers: str = ""
    timeout: float = 120

    @property
    def address(self) -> str | None:
        return self.url or self.service


class Series(msgspec.Struct, gc=False):
    metric: dict[str, str]
    value: tuple[float, float] = (0, float("nan"))
    values: list[tuple[float, float]] = []


class _Result(msgspec.Struct):
    result: list[Series]


class _Answer(msgspec.Struct):
    status: str
    data: _Result | None = None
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
    def __init__(self, send: Sender, matchers: str, secrets: Collection[str] = ()) -> None:
        self._send = send
        self._matchers = matchers
        self._secrets = secrets

    def selector(self, metric: str, *matchers: str) -> str:
        return f"{metric}{{{','.join(filter(None, [*matchers, self._matchers]))}}}"

    async def instant(self, query: str, at: datetime) -> list[Series]:
        return await self._ask("query", query=query, time=at.timestamp())

    async def over_time(self, query: str, start: datetime, end: datetime, step: int) -> list[Series]:
        # Without `nocache`, VictoriaMetrics moves the points to suit its cache. Other stores ignore it.
        return await self._ask(
            "query_range", query=query, start=start.timestamp(), end=end.timestamp(), step=step, nocache=1
        )

    async def _ask(self, path: str, **parameters: object) -> list[Series]:
        fields = {key: str(value) for key, value in parameters.items()}
        status, body = await self._send(f"api/v1/{path}", fields)
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise UnreachableError(f"it answered {status}. Check the token and the headers")
        try:
            answer = msgspec.json.decode(body, type=_Answer, strict=False)
        except msgspec.DecodeError:
            if status < HTTPStatus.METHOD_NOT_ALLOWED and not _TOO_MUCH.search(body.decode(errors="replace")):
                raise UnreachableError(
                    f"it answered {status}, but not as Prometheus' API does. Check the URL"
                ) from None
            raise self._failure(f"it was rejected with {status}", body.decode(errors="replace")) from None
        if answer.status != "success" or answer.data is None:
            raise self._failure(f"it was rejected with {status}", answer.error)
        if answer.warnings or answer.is_partial:
            raise self._failure("the answer was partial", "; ".join(answer.warnings))
        return answer.data.result

    def _failure(self, what: str, words: str) -> QueryError:
        """A proxy's error page can echo the request's headers, and this text ends up in a report that is passed on."""
        for secret in self._secrets:
            words = words.replace(secret, "***")
        # VictoriaMetrics repeats the query before it gives the cause.
        words = re.sub(r'query="(?:[^"\\]|\\.)*"', "query", words)
        return QueryError(f"{what}: {words.strip():.300}", asks_too_much=_TOO_MUCH.search(words) is not None)


@asynccontextmanager
async def open_prometheus(url: str, endpoint: Endpoint) -> AsyncIterator[Prometheus]:
    async def post(path: str, fields: Mapping[str, str]) -> tuple[int, bytes]:
        # No redirects: they would carry the extra headers to another host.
        async with session.post(f"{url.rstrip('/')}/{path}", data=fields, allow_redirects=False) as response:
            if response.status == HTTPStatus.TOO_MANY_REQUESTS:
                raise BusyError(response.headers.get("Retry-After", ""))
            return response.status, await response.read()

    async def send(path: str, fields: Mapping[str, str]) -> tuple[int, bytes]:
        try:
            return await retrying(partial(post, path, fields))
        except BusyError as error:
            raise QueryError(str(error)) from None
        except TimeoutError:
            raise QueryError(f"there was no answer within {endpoint.timeout:g} s") from None
        except aiohttp.ClientConnectorError as error:
            raise UnreachableError(str(error)) from None
        except aiohttp.ClientError as error:
            raise QueryError(f"the answer broke off ({type(error).__name__})") from None

    trust = ssl.create_default_context(cafile=endpoint.ca_file)
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT  # As curl and kubectl verify.
    connector = aiohttp.TCPConnector(ssl=trust, limit=_CONNECTIONS)
    timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=endpoint.timeout)
    secrets = list(filter(None, (value.rpartition(" ")[2] for value in endpoint.headers.values())))
    async with aiohttp.ClientSession(
        connector=connector, headers=endpoint.headers, timeout=timeout, trust_env=True
    ) as session:
        yield Prometheus(send, endpoint.matchers, secrets)
