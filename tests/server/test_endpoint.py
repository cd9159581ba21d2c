import json
from types import SimpleNamespace

from structlog.testing import capture_logs

from qosgate.server.app import review_endpoints
from qosgate.server.metrics import Metrics
from tests.builders import pod, review


def test_an_unexpected_exception_is_logged_and_counted_and_its_text_is_not_sent():
    def fail(*_):
        raise KeyError("hunter2")

    metrics = Metrics(lambda _: True)
    endpoints = review_endpoints(SimpleNamespace(has_to_wait=fail), metrics)
    with capture_logs() as lines:
        reply = endpoints["/mutate"].reply_at_once(json.dumps(review(pod())).encode())
    assert (reply.status, b"hunter2" in reply.content) == (500, False)
    assert [(line["log_level"], type(line["exc_info"])) for line in lines] == [("error", KeyError)]
    labels = {"endpoint": "mutate", "result": "error", "dry_run": "false"}
    assert metrics.registry.get_sample_value("qosgate_reviews_total", labels) == 1
