"""The server as a process."""

import http.client
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from qosgate.server.lifecycle import Server, ServerOptions
from testbed.processes import eventually
from testbed.webhook import offline
from tests.builders import ENFORCE, container, pod, review

pytestmark = pytest.mark.process

BODY = json.dumps(review(pod()))


def connect(server):
    return http.client.HTTPSConnection("127.0.0.1", server.port, context=server.trust, timeout=20)


def ask(connection, body=BODY):
    connection.request("POST", "/validate", body)
    response = connection.getresponse()
    response.read()
    return response.status


def test_sigterm_under_load_loses_no_request_and_no_log_line(tmp_path):
    def load(_):
        """Until the replica is out of the Service, which is when new connections stop reaching it."""
        connection, statuses = connect(server), []
        for _ in range(100_000):
            try:
                statuses.append(ask(connection))
            except ConnectionRefusedError:
                break
            if connection.sock is None and time.monotonic() > removed_at[0]:
                break
        connection.close()
        return statuses

    removed_at = [float("inf")]
    with offline(tmp_path, ENFORCE, "--drain", 4) as server, ThreadPoolExecutor(8) as pool:
        results = pool.map(load, range(8))
        eventually(lambda: server.metric("qosgate_reviews_total") > 200)
        server.popen.terminate()
        removed_at[0] = time.monotonic() + 1
        eventually(lambda: server.http.get("/readyz").text == "draining\n")
        statuses = [status for each in results for status in each]
        assert server.popen.wait(30) == 0
    assert set(statuses) == {200}
    assert len(server.events(event="pod judged")) == len(statuses)


def test_a_blocked_stdout_costs_log_lines_not_reviews(tmp_path):
    wordy = json.dumps(review(pod(*(container(f"c{n}") for n in range(200)))))
    with offline(tmp_path, "", stdout=subprocess.PIPE) as server, server.popen.stdout:
        connection = connect(server)
        assert {ask(connection, wordy) for _ in range(150)} == {200}
        connection.close()
        assert server.metric("qosgate_log_lines_dropped_total") > 0
        server.popen.terminate()
        assert server.popen.wait(30) == 0


def test_an_idle_connection_is_left_open_longer_than_the_api_servers_90_seconds(tmp_path):
    options = ServerOptions(tmp_path, tmp_path, True, None, "127.0.0.1", 1, 2, 0, 60, None)
    assert Server(options).http.config.timeout_keep_alive > 90


def test_a_flood_of_namespaces_cannot_grow_the_metrics_without_bound(tmp_path):
    with offline(tmp_path, "") as server:
        connection = connect(server)
        for number in range(4200):
            ask(
                connection, json.dumps(review(pod(container(memory=""), container("b", "0/1"), namespace=f"n{number}")))
            )
        connection.close()
        assert 20_000 <= server.metrics().count("\nqosgate_findings_total") <= 20_005
        assert server.metric("qosgate_findings_total") == 4200 * 6
