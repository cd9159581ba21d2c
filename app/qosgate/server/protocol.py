"""A short cut through uvicorn: an ordinary review is answered as soon as it is read, with no task and in one write.

Any other request, and any review that would have to wait, takes uvicorn's usual way to the application.
"""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from qosgate.server.endpoint import LARGE_BODY_BYTES, ReviewEndpoint

_PATIENCE_SECONDS = 0.05


class ShortCut(HttpToolsProtocol):
    def __init__(self, endpoints: Mapping[bytes, ReviewEndpoint], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._endpoints = endpoints
        self._endpoint: ReviewEndpoint | None = None
        """That of the request which is being read, for as long as uvicorn has not been told of it."""
        self._body = b""
        self._patience: asyncio.TimerHandle | None = None

    def data_received(self, data: bytes) -> None:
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
        headers = [b"%s: %s\r\n" % each for each in reply.headers]
        self.transport.write(b"".join([STATUS_LINE[reply.status], *headers, b"\r\n", reply.content]))
        self.on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._let_go()
        super().connection_lost(exc)

    def retire(self, within: float) -> None:
        self._hand_over()
        super().retire(within)

    def shutdown(self) -> None:
        self._hand_over()
        super().shutdown()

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
