"""The Event on each new pod."""

import signal

import pytest

from testbed.processes import eventually
from testbed.webhook import installed
from tests.builders import ENFORCE, container, pod, review


@pytest.fixture(scope="module")
def server(own_plane, tmp_path_factory):
    with installed(tmp_path_factory.mktemp("webhook"), own_plane, "--pod-events") as webhook:
        yield webhook


def events(plane):
    return {each["involvedObject"]["name"]: each for each in plane.get("/api/v1/namespaces/default/events")["items"]}


def test_a_pod_that_is_stored_and_has_findings_gets_one(own_plane, server):
    def submit(name, *containers, **options):
        return own_plane.submit(pod(*containers, name=name, namespace="default"), **options)

    submit("audited")
    server.set_policy(ENFORCE + "rules: {memoryLimit: {missing: deny}}")
    submit("dry", dry_run=True), submit("denied", container(memory="1Gi")), submit("fine", container(cpu="1"))
    last = submit("large", *(container(f"c{number}") for number in range(50))).json()
    found = eventually(lambda: "large" in (found := events(own_plane)) and found)
    assert {name: each["reason"] for name, each in found.items()} == {
        "audited": "ResourcesAudited",
        "large": "ResourcesChanged",
    }
    assert found["audited"]["message"].startswith(
        'Nothing was changed, as the mode is audit. If enforced: container "app"'
    )
    assert found["large"]["involvedObject"]["uid"] == last["metadata"]["uid"]
    assert (len(found["large"]["message"]) <= 1024, found["large"]["message"].endswith("has the rest.")) == (True, True)


def test_reviews_go_on_and_events_are_dropped_while_the_api_server_stalls(own_plane, server):
    server.set_policy("")
    own_plane.api_server.popen.send_signal(signal.SIGSTOP)
    try:
        assert all(server.http.post("/validate", json=review(pod(namespace="default"))).is_success for _ in range(2100))
        assert 90 < server.metric("qosgate_events_dropped_total") <= 100
    finally:
        own_plane.api_server.popen.send_signal(signal.SIGCONT)
