"""The routes."""

from collections.abc import Callable

from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
from starlette.routing import Route

from qosgate.server.admission import Admission
from qosgate.server.endpoint import LargeReviews, ReviewEndpoint
from qosgate.server.metrics import Metrics
from qosgate.webhook.routing import ENDPOINTS


def create_app(admission: Admission, metrics: Metrics, not_ready_because: Callable[[], list[str]]) -> FastAPI:
    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    large = LargeReviews()
    for name in ENDPOINTS:
        app.router.routes.append(Route(f"/{name}", ReviewEndpoint(name, admission, metrics, large), methods=["POST"]))

    @app.get("/healthz")
    async def healthz() -> PlainTextResponse:
        return PlainTextResponse("ok\n")

    @app.get("/readyz")
    async def readyz() -> PlainTextResponse:
        reasons = not_ready_because()
        return PlainTextResponse("\n".join(reasons or ["ok"]) + "\n", 503 if reasons else 200)

    return app
