"""A cache for keys that strangers choose."""

from collections.abc import Callable, Hashable
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_ENTRY_BYTES = 200


class Memo(dict[K, V]):
    """Computes a missing key. Bounded in bytes, unlike `lru_cache`: an image name can be a megabyte long."""

    def __init__(self, compute: Callable[[K], V], max_bytes: int = 1 << 20) -> None:
        self._compute = compute
        self._max_bytes = max_bytes
        self._bytes = 0

    def __missing__(self, key: K) -> V:
        value = self._compute(key)
        if self._bytes > self._max_bytes:
            self.clear()
            self._bytes = 0
        self._bytes += _ENTRY_BYTES + len(str(key))
        self[key] = value
        return value
