"""One admission endpoint: the HTTP around a review, with the limits on its size and time. It knows no policy."""

import asyncio
import time
from concurrent.futures import Executor, ThreadPoolExecutor

import msgspec
import structlog
from starlette.types import Receive, Scope, Send

from qosgate.server.admission import Admission
from qosgate.server.metrics import Metrics
from qosgate.webhook.answer import Answer
from qosgate.webhook.review import Review, ReviewError

# An update holds two objects of up to 3 MiB each, and JSON escapes can make one byte six.
MAX_BODY_BYTES = 40 << 20

LARGE_BODY_BYTES = 128 << 10
_LARGE_BODIES_AT_ONCE = 3
_BODY_SECONDS = 2.0
_SLOWEST_BYTES_PER_SECOND = 1 << 20
_TOO_LARGE = f"The review is larger than {MAX_BODY_BYTES >> 20} MiB."

log = structlog.get_logger()


class Reply(msgspec.Struct, frozen=True, gc=False):
    status: int
    content: bytes


def content_headers(status: int) -> list[tuple[bytes, bytes]]:
    if status == 200:
        return [(b"content-type", b"application/json")]
    return [(b"content-type", b"text/plain; charset=utf-8"), (b"x-content-type-options", b"nosniff")]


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

    def reply_at_once(self, body: bytes) -> Reply | None:
        """None if the review has to wait."""
        started = time.perf_counter()
        try:
            review = Review(body)
            if self._admission.has_to_wait(review) or _is_slow(review):
                return None
            reply = self._success(review, self._admission.answer_at_once(self._name, review))
        except Exception as error:
            reply = self._failure(error)
        self._metrics.time_review(self._name, time.perf_counter() - started)
        return reply

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        try:
            reply = await self._read_and_answer(scope, receive)
        except Exception as error:
            reply = self._failure(error)
        headers = [*content_headers(reply.status), (b"content-length", b"%d" % len(reply.content))]
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        await send({"type": "http.response.body", "body": reply.content})
        self._metrics.time_review(self._name, time.perf_counter() - started)

    def _success(self, review: Review, answer: Answer) -> Reply:
        reply = Reply(200, answer.encode())
        self._metrics.count_review(self._name, answer.result, review.request.dry_run)
        return reply

    def _failure(self, error: Exception) -> Reply:
        self._metrics.count_review(self._name, "error", dry_run=False)
        if isinstance(error, ReviewError):
            log.warning("review not answered", endpoint=self._name, status=error.status, error=str(error))
            return Reply(error.status, f"{error}\n".encode())
        log.error("review not answered", endpoint=self._name, status=500, exc_info=error)
        return Reply(500, b"qosgate failed on this review. Its log has the traceback.\n")

    async def _read_and_answer(self, scope: Scope, receive: Receive) -> Reply:
        if int(dict(scope["headers"]).get(b"content-length", 0)) > MAX_BODY_BYTES:
            raise ReviewError(_TOO_LARGE, 413)
        body = bytearray()
        more = await _read(receive, body, LARGE_BODY_BYTES)
        if len(body) <= LARGE_BODY_BYTES:
            review = Review(body)
            return await self._answer(review, self._large.worker if _is_slow(review) else None)
        async with self._large.slots:
            if more:
                await _read(receive, body, MAX_BODY_BYTES)
            if len(body) > MAX_BODY_BYTES:
                raise ReviewError(_TOO_LARGE, 413)
            review = await asyncio.get_running_loop().run_in_executor(self._large.worker, Review, body)
            return await self._answer(review, self._large.worker)

    async def _answer(self, review: Review, worker: Executor | None) -> Reply:
        return self._success(review, await self._admission.answer(self._name, review, worker))


def _is_slow(review: Review) -> bool:
    """An edit of the policy is checked by loading it."""
    return review.request.kind.kind == "ConfigMap"


async def _read(receive: Receive, body: bytearray, limit: int) -> bool:
    """Extend `body` until it ends or passes `limit`, and say whether there is more."""
    more, start = True, asyncio.get_running_loop().time()
    try:
        async with asyncio.timeout(_BODY_SECONDS) as deadline:
            while more and len(body) <= limit:
                message = await receive()
                body += message.get("body", b"")
                more = message.get("more_body", False)
                deadline.reschedule(start + _BODY_SECONDS + len(body) / _SLOWEST_BYTES_PER_SECOND)
    except TimeoutError:
        raise ReviewError("The body is arriving too slowly.", 408) from None
    return more
