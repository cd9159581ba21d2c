"""JSON log lines on stdout, written by a thread so that a blocked stdout cannot stall a review."""

import contextlib
import logging
import os
import threading
from collections import deque
from collections.abc import Iterator, MutableMapping
from datetime import UTC, datetime
from typing import Any

import msgspec
import structlog

_BACKLOG_BYTES = 8 << 20
_FLUSH_SECONDS = 0.05
_STDOUT = 1


class LogWriter:
    def __init__(self) -> None:
        self.dropped = 0
        self._lines: deque[bytes] = deque()
        self._queued_bytes = self._written_bytes = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._drain, name="log", daemon=True)

    def put(self, line: bytes) -> None:
        if self._queued_bytes - self._written_bytes > _BACKLOG_BYTES:
            self.dropped += 1
        else:
            self._queued_bytes += len(line)
            self._lines.append(line)

    info = warning = error = put

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        structlog.configure(
            processors=[structlog.processors.format_exc_info, _render],
            wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
            logger_factory=lambda *_: self,
            cache_logger_on_first_use=True,
        )
        logging.basicConfig(handlers=[_LibraryHandler()], level=logging.WARNING)
        self._thread.start()
        try:
            yield
        finally:
            self._closing.set()
            self._thread.join(timeout=1)

    def _drain(self) -> None:
        closing = False
        while not closing:
            closing = self._closing.wait(_FLUSH_SECONDS)
            lines = [self._lines.popleft() for _ in range(len(self._lines))]
            pending = memoryview(batch := b"".join(lines))
            try:
                while pending:
                    pending = pending[os.write(_STDOUT, pending) :]
            except OSError:
                self.dropped += len(lines)
            self._written_bytes += len(batch)


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log = structlog.get_logger()
        write = log.error if record.levelno >= logging.ERROR else log.warning
        write(record.getMessage(), logger=record.name, exc_info=record.exc_info)


def _render(_: object, level: str, event: MutableMapping[str, Any]) -> bytes:
    line = {"time": datetime.now(UTC), "level": level, "event": event.pop("event"), **event}
    return msgspec.json.encode(line) + b"\n"
