"""One admission endpoint: the HTTP around a review, with the limits on its size and time. It knows no policy."""

import asyncio
import time
from concurrent.futures import Executor, ThreadPoolExecutor

import structlog
from starlette.types import Receive, Scope, Send

from qosgate.server.admission import Admission
from qosgate.server.metrics import Metrics
from qosgate.webhook.review import Review, ReviewError

# An update holds two objects of up to 3 MiB each, and JSON escapes can make one byte six.
MAX_BODY_BYTES = 40 << 20

_LARGE_BODY_BYTES = 128 << 10
_LARGE_BODIES_AT_ONCE = 3
_BODY_SECONDS = 2.0
_SLOWEST_BYTES_PER_SECOND = 1 << 20
_TOO_LARGE = f"The review is larger than {MAX_BODY_BYTES >> 20} MiB."
_JSON = [(b"content-type", b"application/json")]
_TEXT = [(b"content-type", b"text/plain; charset=utf-8"), (b"x-content-type-options", b"nosniff")]

log = structlog.get_logger()


class LargeReviews:
    """Few are held in memory at once, and they are judged on a thread so that ordinary reviews go on."""

    def __init__(self) -> None:
        self.slots = asyncio.Semaphore(_LARGE_BODIES_AT_ONCE)
        self.worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="large-reviews")


class ReviewEndpoint:
    """Plain ASGI, because FastAPI's request and response objects would double the cost of a review."""

    def __init__(self, name: str, admission: Admission, metrics: Metrics, large: LargeReviews) -> None:
        self._name = name
        self._admission = admission
        self._metrics = metrics
        self._large = large

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        try:
            status, content, headers = 200, await self._read_and_answer(scope, receive), _JSON
        except Exception as error:
            (status, content), headers = self._failure(error), _TEXT
        length = b"content-length", b"%d" % len(content)
        await send({"type": "http.response.start", "status": status, "headers": [*headers, length]})
        await send({"type": "http.response.body", "body": content})
        self._metrics.time_review(self._name, time.perf_counter() - started)

    def _failure(self, error: Exception) -> tuple[int, bytes]:
        self._metrics.count_review(self._name, "error", dry_run=False)
        if isinstance(error, ReviewError):
            log.warning("review not answered", endpoint=self._name, status=error.status, error=str(error))
            return error.status, f"{error}\n".encode()
        log.error("review not answered", endpoint=self._name, status=500, exc_info=error)
        return 500, b"qosgate failed on this review. Its log has the traceback.\n"

    async def _read_and_answer(self, scope: Scope, receive: Receive) -> bytes:
        if int(dict(scope["headers"]).get(b"content-length", 0)) > MAX_BODY_BYTES:
            raise ReviewError(_TOO_LARGE, 413)
        body = bytearray()
        more = await _read(receive, body, _LARGE_BODY_BYTES)
        if len(body) <= _LARGE_BODY_BYTES:
            review = Review(body)
            # An edit of the policy is checked by loading it, which can take a second.
            return await self._answer(review, self._large.worker if review.request.kind.kind == "ConfigMap" else None)
        async with self._large.slots:
            if more:
                await _read(receive, body, MAX_BODY_BYTES)
            if len(body) > MAX_BODY_BYTES:
                raise ReviewError(_TOO_LARGE, 413)
            review = await asyncio.get_running_loop().run_in_executor(self._large.worker, Review, body)
            return await self._answer(review, self._large.worker)

    async def _answer(self, review: Review, worker: Executor | None) -> bytes:
        answer = await self._admission.answer(self._name, review, worker)
        self._metrics.count_review(self._name, answer.result, review.request.dry_run)
        return answer.encode()


async def _read(receive: Receive, body: bytearray, limit: int) -> bool:
    """Extend `body` until it ends or passes `limit`, and say whether there is more."""
    more, start = True, asyncio.get_running_loop().time()
    try:
        async with asyncio.timeout(_BODY_SECONDS) as deadline:
            while more and len(body) <= limit:
                message = await receive()
                body += message.get("body", b"")
                if more := message.get("more_body", False):
                    deadline.reschedule(start + _BODY_SECONDS + len(body) / _SLOWEST_BYTES_PER_SECOND)
    except TimeoutError:
        raise ReviewError("The body is arriving too slowly.", 408) from None
    return more
