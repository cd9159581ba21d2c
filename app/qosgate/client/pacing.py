"""Keeps a burst of requests from crowding the API server."""

import asyncio
import time


class Pacer:
    """Each request goes in an `async with`."""

    def __init__(self, requests_a_second: float, at_once: int) -> None:
        self._gap, self._slots, self._next_turn = 1 / requests_a_second, asyncio.Semaphore(at_once), 0.0

    async def __aenter__(self) -> None:
        await self._slots.acquire()
        now = time.monotonic()
        turn = max(self._next_turn, now)
        self._next_turn = turn + self._gap
        try:
            await asyncio.sleep(turn - now)
        except asyncio.CancelledError:
            self._slots.release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._slots.release()
