"""Sends pods' Events, off the review's path."""

import asyncio
from collections import deque
from typing import Any

import structlog

from qosgate.client.api import Client, Collection
from qosgate.client.errors import ClusterError

_MOST_WAITING = 2000
_PAUSE_SECONDS = 0.02  # At most 50 a second, which is a kubelet's share.
_IDLE_SECONDS = 0.25

log = structlog.get_logger()


class EventSender:
    def __init__(self) -> None:
        self.dropped = 0
        self._waiting: deque[dict[str, Any]] = deque()
        self._last_error = 0

    def has_room(self) -> bool:
        """Asked first, so that an Event that would be dropped is not even worded."""
        has_room = len(self._waiting) < _MOST_WAITING
        self.dropped += not has_room
        return has_room

    def put(self, event: dict[str, Any]) -> None:
        self._waiting.append(event)

    async def run(self, client: Client) -> None:
        while True:
            await asyncio.sleep(_PAUSE_SECONDS if self._waiting else _IDLE_SECONDS)
            if self._waiting:
                await self._send(client, self._waiting.popleft())

    async def _send(self, client: Client, event: dict[str, Any]) -> None:
        try:
            await client.call("create", Collection("v1", "events", event["involvedObject"]["namespace"]), event)
        except ClusterError as error:
            self.dropped += 1
            # Once for each run of the same failure.
            if self._last_error != (error.status or -1):
                log.warning("Event not sent", error=str(error))
            self._last_error = error.status or -1
            await asyncio.sleep(error.retry_after)
        else:
            self._last_error = 0
