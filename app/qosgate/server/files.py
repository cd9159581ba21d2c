"""Noticing that files have changed."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any

_POLL_SECONDS = 0.25


def follow(paths: Sequence[Path], load: Callable[[], None]) -> Coroutine[Any, Any, None]:
    """Load now, and return the loop that loads again on each change.

    Polling sees through the symbolic links that the kubelet swaps, where inotify would not.
    """

    async def poll(loaded: object) -> None:
        previous = loaded
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            current = _contents(paths)
            # Only once it has held still: half of a policy can be a valid policy.
            if current == previous != loaded:
                loaded = current
                load()
            previous = current

    contents = _contents(paths)
    load()
    return poll(contents)


def _contents(paths: Sequence[Path]) -> list[bytes] | None:
    try:
        return [path.read_bytes() for path in paths]
    except OSError:
        return None
