"""Tries a call again while its failure may pass."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")

_LONGEST_PAUSE_SECONDS = 60
_PAUSES = (0.25, 0.5, 1, 2, 4, 8, 15, 30)


class BusyError(Exception):
    """The server has answered 429."""

    def __init__(self, retry_after: str) -> None:
        super().__init__("it answered 429 time after time")
        self.retry_after = min(int(retry_after), _LONGEST_PAUSE_SECONDS) if retry_after.isdecimal() else 0


async def retrying(call: Callable[[], Awaitable[T]], may_pass: Callable[[Exception], bool] = lambda _: False) -> T:
    """For about a minute. A 429 is always waited out, since the server has done nothing."""
    for pause in _PAUSES:
        try:
            return await call()
        except BusyError as error:
            await asyncio.sleep(error.retry_after or pause)
        except Exception as error:
            if not may_pass(error):
                raise
            await asyncio.sleep(pause)
    return await call()
