"""The routes."""

from collections.abc import Callable, Mapping

from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
from starlette.routing import Route

from qosgate.server.admission import Admission
from qosgate.server.endpoint import LargeReviews, ReviewEndpoint
from qosgate.server.metrics import Metrics
from qosgate.webhook.routing import ENDPOINTS


def review_endpoints(admission: Admission, metrics: Metrics) -> dict[str, ReviewEndpoint]:
    """By path."""
    large = LargeReviews()
    return {f"/{name}": ReviewEndpoint(name, admission, metrics, large) for name in ENDPOINTS}


def create_app(endpoints: Mapping[str, ReviewEndpoint], not_ready_because: Callable[[], list[str]]) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.router.routes += [Route(path, endpoint, methods=["POST"]) for path, endpoint in endpoints.items()]

    @app.get("/healthz")
    async def healthz() -> PlainTextResponse:
        return PlainTextResponse("ok\n")

    @app.get("/readyz")
    async def readyz() -> PlainTextResponse:
        reasons = not_ready_because()
        return PlainTextResponse("\n".join(reasons or ["ok"]) + "\n", 503 if reasons else 200)

    return app
