"""A short cut through uvicorn: an ordinary review is answered as soon as it is read, with no task and in one write.

Any other request, and any review that would have to wait, takes uvicorn's usual way to the application.
"""

import asyncio
import time
from collections.abc import Mapping
from functools import cache
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from qosgate.server.endpoint import LARGE_BODY_BYTES, ReviewEndpoint, content_headers

_PATIENCE_SECONDS = 0.05


class ShortCut(HttpToolsProtocol):
    def __init__(self, endpoints: Mapping[bytes, ReviewEndpoint], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._endpoints = endpoints
        self._endpoint: ReviewEndpoint | None = None
        """That of the request which is being read, for as long as uvicorn has not been told of it."""
        self._body = b""
        self._patience: asyncio.TimerHandle | None = None
        self._is_silent = False
        self._idle_check: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._close_if_silent()

    def data_received(self, data: bytes) -> None:
        self._is_silent = False
        super().data_received(data)
        if self._endpoint and not self._patience:
            self._patience = self.loop.call_later(_PATIENCE_SECONDS, self._hand_over)

    def on_headers_complete(self) -> None:
        is_idle = self.cycle is None or self.cycle.response_complete
        stays_open = self.parser.should_keep_alive() and time.monotonic() < self.deadline
        if is_idle and stays_open and self.parser.get_method() == b"POST" and not self.flow.write_paused:
            self._endpoint, self._body = self._endpoints.get(self.url.partition(b"?")[0]), b""
        if self._endpoint is None:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if len(self._body) + len(body) > LARGE_BODY_BYTES:
            self._hand_over()
        if self._endpoint:
            self._body += body
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if self._endpoint is None or (reply := self._endpoint.reply_at_once(self._body)) is None:
            self._hand_over()
            super().on_message_complete()
            return
        self._let_go()
        head, content = _head(reply.status), reply.content
        self.transport.write(b"%bcontent-length: %d\r\n\r\n%b" % (head, len(content), content))

    def connection_lost(self, exc: Exception | None) -> None:
        self._let_go()
        if self._idle_check:
            self._idle_check.cancel()
        super().connection_lost(exc)

    def retire(self, within: float) -> None:
        self._hand_over()
        super().retire(within)

    def shutdown(self) -> None:
        self._hand_over()
        super().shutdown()

    def _close_if_silent(self) -> None:
        """Looks once in each keep-alive period, where uvicorn would set a timer after every answer."""
        if self._is_silent:
            self.shutdown()
        else:
            self._is_silent = True
            self._idle_check = self.loop.call_later(self.timeout_keep_alive, self._close_if_silent)

    def _hand_over(self) -> None:
        if self._endpoint:
            body = self._body
            self._let_go()
            super().on_headers_complete()
            super().on_body(body)

    def _let_go(self) -> None:
        if self._patience:
            self._patience.cancel()
        self._endpoint, self._body, self._patience = None, b"", None


@cache
def _head(status: int) -> bytes:
    return STATUS_LINE[status] + b"".join(b"%b: %b\r\n" % each for each in content_headers(status))
