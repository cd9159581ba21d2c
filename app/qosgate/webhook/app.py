"""The routes."""

from collections.abc import Callable

from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
from starlette.routing import Route

from qosgate.cluster.facts import ClusterFacts
from qosgate.webhook.admission import Admission
from qosgate.webhook.endpoint import LargeReviews, ReviewEndpoint
from qosgate.webhook.metrics import Metrics


def create_app(
    admission: Admission, cluster: ClusterFacts | None, metrics: Metrics, not_ready_because: Callable[[], list[str]]
) -> FastAPI:
    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    large = LargeReviews()
    for name, judge in (("mutate", admission.mutate), ("validate", admission.validate)):
        app.routes.append(Route(f"/{name}", ReviewEndpoint(name, judge, cluster, metrics, large), methods=["POST"]))

    @app.get("/healthz")
    async def healthz() -> PlainTextResponse:
        return PlainTextResponse("ok\n")

    @app.get("/readyz")
    async def readyz() -> PlainTextResponse:
        reasons = not_ready_because()
        return PlainTextResponse("\n".join(reasons or ["ok"]) + "\n", 503 if reasons else 200)

    return app
