"""JSON that is nested deeper than Python can recurse.

The API server takes 10,000 levels in any object's `managedFields`, so any tenant can write such JSON. Nothing that
qosgate reads is that deep, and it must neither crash on it nor let a pod past a denial for it.
"""

import re
from collections.abc import Callable
from typing import TypeVar

import msgspec

T = TypeVar("T")
Content = bytes | bytearray

_API_SERVER_DEPTH = 10_100  # Go's limit, and the list or review around the object.
_KEPT_DEPTH = 50
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(?P<open>[{\[])|(?P<close>[}\]])')


def at_any_depth(decode: Callable[[Content], T]) -> Callable[[Content], T]:
    def tolerant(content: Content) -> T:
        try:
            return decode(content)
        except RecursionError:
            return decode(_without_deep_values(bytes(content)))

    return tolerant


def _without_deep_values(content: Content) -> bytes:
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(content):
        if token.lastgroup == "open":
            depth += 1
            if depth == _KEPT_DEPTH:
                kept.append(content[start : token.end()])
                start = len(content)
            elif depth > _API_SERVER_DEPTH:
                raise msgspec.DecodeError("it is nested deeper than an API server allows")
        elif token.lastgroup == "close":
            if depth == _KEPT_DEPTH:
                start = token.start()
            depth -= 1
    return b"".join([*kept, content[start:]])
