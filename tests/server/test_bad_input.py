"""Reviews that no API server sends, and pods that only a determined author writes."""

import json
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from qosgate.patching.documents import children
from qosgate.patching.record import RECORD_ANNOTATION
from qosgate.server.endpoint import MAX_BODY_BYTES
from qosgate.webhook.review import MAX_CONTAINERS
from testbed.control_plane import path_of
from testbed.processes import eventually
from testbed.webhook import offline
from tests.builders import (
    ENFORCE,
    ORACLE,
    ROOT,
    autoscaler,
    container,
    first,
    owned_by,
    patched,
    pod,
    review,
    utilization,
)

pytestmark = pytest.mark.process

POLICY = ENFORCE + "rules: {memoryLimit: {missing: deny}, bounds: {cpu: {maxRequest: 4}}}"
GOOD = json.dumps(review(pod())).encode()
UNLIMITED = container(memory="1Gi")
both_endpoints = pytest.mark.parametrize("endpoint", ["/mutate", "/validate"])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with offline(tmp_path_factory.mktemp("server"), POLICY) as server:
        yield server
    assert server.events(level="error") == []


def connect(server):
    return server.trust.wrap_socket(
        socket.create_connection(("127.0.0.1", server.port), 20), server_hostname="localhost"
    )


def head(length):
    return b"POST /validate HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % length


@both_endpoints
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        pytest.param(b"", "truncated", id="empty"),
        pytest.param(GOOD[:-40], "truncated", id="truncated"),
        pytest.param(b"<html>", "malformed", id="not json"),
        pytest.param(GOOD.replace(b'"web"', b'"\xff"'), "UTF-8", id="not utf-8"),
        pytest.param(GOOD.replace(b"k8s.io/v1", b"k8s.io/v1beta1"), "apiVersion", id="version"),
        pytest.param(GOOD.replace(b"AdmissionReview", b"Pod"), "kind", id="kind"),
        pytest.param(GOOD.replace(b'"uid"', b'"id"'), "uid", id="no uid"),
        pytest.param(GOOD.replace(b'"500m"', b'"lots"'), "not a quantity", id="quantity"),
        pytest.param(b'{"a":' * 200_000, "nested deeper", id="deep"),
        pytest.param(b'{"kind": 1, "a":' + b"[" * 5000, "AdmissionReview", id="wrong and deep"),
    ],
)
def test_a_bad_body_gets_a_clear_refusal(server, endpoint, body, cause):
    logged = len(server.events(event="review not answered"))
    response = server.http.post(endpoint, content=body)
    assert (response.status_code, cause in response.text) == (400, True), response.text
    [line] = eventually(lambda: server.events(event="review not answered")[logged:])
    assert (line["endpoint"], line["status"], line["error"]) == (endpoint[1:], 400, response.text.strip())


@pytest.mark.parametrize(
    "manifest",
    [
        pytest.param(pod(container(cpu="9e999999999")), id="huge quantity"),
        pytest.param(pod(*(container(f"c{n}") for n in range(4999)), UNLIMITED), id="5,000 containers"),
        pytest.param(pod(UNLIMITED, metadata={"annotations": {RECORD_ANNOTATION: "[" * 200_000}}), id="junk record"),
        pytest.param(pod(UNLIMITED, metadata={"annotations": {"qosgate.io/runtime": "\x00"}}), id="junk runtime"),
    ],
)
def test_an_odd_pod_is_still_judged(server, manifest):
    assert server.http.post("/mutate", json=review(manifest)).json()["response"]["allowed"]
    assert not server.http.post("/validate", json=review(manifest)).json()["response"]["allowed"]


def test_a_body_above_the_cap_is_refused_before_it_is_sent(server):
    with connect(server) as connection:
        connection.sendall(head(MAX_BODY_BYTES + 1) + b"{")
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_chunked_body_is_cut_off_at_the_cap(server):
    assert server.http.post("/validate", content=(b" " * (1 << 20) for _ in range(60))).status_code == 413


def test_the_largest_reviews_at_once_stay_within_the_charts_memory(server):
    padded = json.dumps(review(pod(UNLIMITED | {"args": ["<" * 2_900_000]}))).replace("<", "\\u003c")
    whole = [container(f"c{n}", "/1", "/1Gi") for n in range(MAX_CONTAINERS - 1)]
    crowded = json.dumps(review(pod(container("n" * 1_000_000, "/9", "/1Gi"), *whole)))
    pinned = json.dumps(review(pod(*(container(f"c{n}") for n in range(10_000)))))
    calls = [("/validate", padded)] * 8 + [("/validate", crowded), ("/mutate", pinned)] * 2
    with ThreadPoolExecutor(len(calls)) as pool:
        answers = list(pool.map(lambda call: server.http.post(call[0], content=call[1]).json()["response"], calls))
    assert len(padded) > 17_000_000
    assert [each["allowed"] for each in answers] == [endpoint == "/mutate" for endpoint, _ in calls]
    limit = yaml.safe_load((ROOT / "charts/qosgate/values.yaml").read_text())["resources"]["limits"]["memory"]
    assert server.memory_mib("VmHWM") < int(limit.removesuffix("Mi"))


@pytest.mark.parametrize(
    ("start", "part"),
    [
        pytest.param(b"POST /mutate HTTP/1.1\r\nHost: x\r\n", b"a: b\r\n", id="header lines"),
        pytest.param(b"POST /mutate HTTP/1.1\r\nHost: x\r\nName: ", b"a", id="one header"),
        pytest.param(b"POST /mutate?", b"a", id="the URL"),
        pytest.param(
            b"POST /mutate HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n", b"a: b\r\n", id="trailers"
        ),
    ],
)
def test_a_head_without_end_costs_no_memory(tmp_path, start, part):
    with offline(tmp_path, POLICY) as server:
        before, mebibyte = server.memory_mib("VmHWM"), part * ((1 << 20) // len(part))
        with connect(server) as connection, suppress(OSError):
            connection.sendall(start)
            for _ in range(60):
                connection.sendall(mebibyte)
        assert server.http.post("/mutate", content=GOOD).is_success
        assert server.memory_mib("VmHWM") - before < 10


def test_slow_and_idle_clients_do_not_starve_the_others(server):
    large = review(pod(UNLIMITED | {"args": ["x" * 1_000_000]}))
    with ExitStack() as stack:
        connections = [stack.enter_context(connect(server)) for _ in range(100)]
        for connection in connections[:50]:
            connection.sendall(head(17_000_000) + b"{")
        for connection in connections[50:53]:
            connection.sendall(head(17_000_000) + b" " * 200_000)
        assert server.http.post("/mutate", content=GOOD).is_success
        assert not server.http.post("/validate", json=large).json()["response"]["allowed"]
        assert {connection.recv(12) for connection in connections[:53]} == {b"HTTP/1.1 408"}


def nested(depth):
    return '{"f:a":' * depth + "{}" + "}" * depth


@pytest.mark.parametrize("kind", ["padding", "nesting", "containers"])
def test_no_pod_that_a_real_server_accepts_gets_past_a_denial(plane, webhook, namespace, kind):
    def submit(last):
        manifest = pod(last, namespace=namespace)
        if kind == "padding":
            last["args"] = ["<" * 2_900_000]
        elif kind == "containers":
            manifest["spec"]["containers"] += [container(f"c{n}", "1") for n in range(2000)]
        else:
            entry = {
                "manager": "m",
                "operation": "Update",
                "apiVersion": "v1",
                "fieldsType": "FieldsV1",
                "fieldsV1": "*",
            }
            manifest["metadata"]["managedFields"] = [entry]
        body = json.dumps(manifest).replace('"*"', nested(3000))
        headers = {"Content-Type": "application/json"}
        return plane.http.post(f"/api/v1/namespaces/{namespace}/pods?dryRun=All", content=body, headers=headers)

    webhook.set_policy(POLICY)
    accepted = submit(container())
    assert (accepted.status_code, kind != "nesting" or nested(3000)[:7000] in accepted.text) == (201, True)
    assert "no memory limit" in submit(dict(UNLIMITED)).json()["message"]


def test_a_tenants_autoscaler_is_honoured_however_large_or_deep(plane, webhook, namespace, qosgate):
    webhook.set_policy(ENFORCE + "rules: {requests: {defaults: {cpu: 50m}}}")
    entry = {"manager": "m", "operation": "Update", "fieldsType": "FieldsV1", "fieldsV1": "*"}
    scaler = autoscaler(*[utilization("memory", 60)] * 10_000, utilization("cpu", 60), namespace=namespace)
    scaler["metadata"]["managedFields"] = [entry | {"apiVersion": "autoscaling/v2"}]
    metadata = owned_by("apps/v1", "ReplicaSet", "api-1", labels={"pod-template-hash": "1"})
    scaled = pod(*(container(f"c{n}", "") for n in range(1000)), namespace=namespace, metadata=metadata)
    deep = pod(namespace=namespace, name="deep", metadata={"managedFields": [entry | {"apiVersion": "v1"}]})
    for manifest in (scaler, deep):
        body = json.dumps(manifest).replace('"*"', nested(3000))
        plane.http.post(
            path_of(manifest), content=body, headers={"Content-Type": "application/json"}
        ).raise_for_status()
    eventually(lambda: "cpu" not in first(plane.create(scaled, dry_run=True))["resources"]["requests"])
    assert "/deep" in qosgate("scan", "-n", namespace, "--kubeconfig", plane.kubeconfig()).stdout


def paths(value, path=()):
    for key, child in children(value):
        if key != "managedFields":
            yield (*path, key)
            yield from paths(child, (*path, key))


REAPPLIED = review(pod(), "UPDATE", oldObject=patched(pod()))
SEEDS = [path.read_text() for path in sorted((ORACLE / "reviews").iterdir())] + [json.dumps(REAPPLIED)]
JUNK = st.sampled_from(
    [None, "", "0", "-1", "1e99", "Always", "limits.cpu", "ConfigMap", "\ud800", 0, 1.5, True, [], {}, [None], [{}]]
)


@given(st.sampled_from(SEEDS), st.data())
def test_a_mangled_review_is_answered_or_refused_but_never_an_error(server, seed, data):
    mangled = json.loads(seed)
    for _ in range(data.draw(st.integers(1, 3))):
        *parents, key = data.draw(st.sampled_from(list(paths(mangled))))
        holder = mangled
        for step in parents:
            holder = holder[step]
        holder[key] = json.loads(json.dumps(data.draw(JUNK)))
    for endpoint in ("/mutate", "/validate"):
        assert server.http.post(endpoint, content=json.dumps(mangled)).status_code in (200, 400)


@pytest.mark.parametrize("pause", [0, 0.005, 0.2], ids=["at once", "in parts", "slowly"])
def test_reviews_are_answered_in_order_however_they_arrive(server, pause):
    def request(path, body):
        return b"POST /%s HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s" % (path, len(body), body)

    bodies = [json.dumps(review(pod(), uid=f"uid-{number}")).encode() for number in range(3)]
    stream = request(b"mutate?timeout=3s", bodies[0]) + request(b"nowhere", b"{}") + request(b"mutate", bodies[1])
    stream += request(b"validate", bodies[2] + b" " * 200_000)
    plain = socket.create_connection(("127.0.0.1", server.port), timeout=10)
    with server.trust.wrap_socket(plain, server_hostname="localhost") as connection:
        for part in (stream[:100], stream[100:]):
            connection.sendall(part)
            time.sleep(pause)
        received = b""
        while b"uid-2" not in received:
            received += connection.recv(65536) or pytest.fail(received.decode())
    assert re.findall(rb"1\.1 (\d+)|(uid-\d)", received) == [
        *((b"200", b""), (b"", b"uid-0"), (b"404", b""), (b"200", b""), (b"", b"uid-1"), (b"200", b""), (b"", b"uid-2"))
    ]
