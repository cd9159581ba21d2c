"""The routes."""

from collections.abc import Callable

from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from qosgate.server.endpoint import Answerer, LargeReviews, ReviewEndpoint
from qosgate.server.metrics import Metrics
from qosgate.webhook.routing import ENDPOINTS


class _App(FastAPI):
    """Reviews go straight to their endpoints. FastAPI's middleware does nothing for them, at a tenth of their cost."""

    def __init__(self, endpoints: dict[str, ReviewEndpoint]) -> None:
        super().__init__(openapi_url=None)
        self._endpoints = endpoints

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        endpoint = self._endpoints.get(scope["path"]) if scope["method"] == "POST" else None
        await (endpoint or super().__call__)(scope, receive, send)


def create_app(answer: Answerer, metrics: Metrics, not_ready_because: Callable[[], list[str]]) -> FastAPI:
    large = LargeReviews()
    app = _App({f"/{name}": ReviewEndpoint(name, answer, metrics, large) for name in ENDPOINTS})

    @app.get("/healthz")
    async def healthz() -> PlainTextResponse:
        return PlainTextResponse("ok\n")

    @app.get("/readyz")
    async def readyz() -> PlainTextResponse:
        reasons = not_ready_because()
        return PlainTextResponse("\n".join(reasons or ["ok"]) + "\n", 503 if reasons else 200)

    return app
