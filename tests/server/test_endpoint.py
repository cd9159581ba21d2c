import asyncio
from types import SimpleNamespace

import httpx
from structlog.testing import capture_logs

from qosgate.server.app import create_app
from qosgate.server.metrics import Metrics
from tests.builders import pod, review


def test_an_unexpected_exception_is_logged_and_counted_and_its_text_is_not_sent():
    def fail(*_):
        raise KeyError("hunter2")

    async def post():
        transport = httpx.ASGITransport(create_app(SimpleNamespace(answer=fail), metrics, list))
        async with httpx.AsyncClient(transport=transport) as client:
            return await client.post("http://qosgate/mutate", json=review(pod()))

    metrics = Metrics(lambda _: True)
    with capture_logs() as lines:
        reply = asyncio.run(post())
    assert (reply.status_code, "hunter2" in reply.text) == (500, False)
    assert [(line["log_level"], type(line["exc_info"])) for line in lines] == [("error", KeyError)]
    labels = {"endpoint": "mutate", "result": "error", "dry_run": "false"}
    assert metrics.registry.get_sample_value("qosgate_reviews_total", labels) == 1
