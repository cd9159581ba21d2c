import pytest

from testbed.processes import eventually
from testbed.webhook import BYPASS_LABEL, POLICY_CONFIGMAP, Webhook, offline
from tests.builders import ENFORCE, first, pod, review

pytestmark = pytest.mark.process

BAD = "mode: enforce\nrules:\n  cpuLimits: {}\n"


def enforces(plane, namespace):
    return "cpu" not in first(plane.create(pod(namespace=namespace), dry_run=True))["resources"]["limits"]


def test_an_edit_takes_effect(plane, webhook, namespace):
    webhook.set_policy("")
    assert not enforces(plane, namespace)
    plane.patch(POLICY_CONFIGMAP, {"data": {"policy.yaml": ENFORCE}}).raise_for_status()
    eventually(lambda: enforces(plane, namespace))


def test_a_bad_edit_is_refused_with_its_line(plane, webhook, namespace):
    refusal = plane.patch(POLICY_CONFIGMAP, {"data": {"policy.yaml": BAD}})
    assert refusal.status_code == 403
    assert "line 3: rules.cpuLimits is not a known key. Did you mean cpuLimit?" in refusal.json()["message"]
    renamed = plane.patch(POLICY_CONFIGMAP, {"data": {"policy.yaml": None, "policy.yml": ""}})
    assert "has no key policy.yaml, only policy.yml" in renamed.json()["message"]
    unrelated = {**POLICY_CONFIGMAP, "metadata": {"namespace": namespace, "name": "policy"}}
    assert plane.submit(unrelated | {"data": {"policy.yaml": BAD}}).is_success


def test_a_bad_or_deleted_policy_leaves_the_last_good_one(plane, webhook, namespace):
    webhook.set_policy(ENFORCE)
    errors = webhook.metric("qosgate_policy_load_errors_total")
    plane.delete(POLICY_CONFIGMAP)
    eventually(lambda: webhook.metric("qosgate_policy_refused"))
    assert enforces(plane, namespace)

    unchecked = POLICY_CONFIGMAP["metadata"] | {"labels": {BYPASS_LABEL: "yes"}}
    plane.create({**POLICY_CONFIGMAP, "metadata": unchecked, "data": {"policy.yaml": BAD}})
    eventually(lambda: any("line 3" in line["error"] for line in webhook.events(event="policy refused")))
    assert enforces(plane, namespace)
    assert webhook.metric("qosgate_policy_load_errors_total") == errors + 2
    assert plane.patch(POLICY_CONFIGMAP, {"metadata": {"labels": None}}).is_success

    webhook.set_policy("")
    assert webhook.metric("qosgate_policy_refused") == 0


def test_a_policy_file_is_read_again(tmp_path):
    with offline(tmp_path, "") as webhook:
        (tmp_path / "policy.yaml").write_text(ENFORCE)
        webhook.wait_for_policy(ENFORCE)
        (tmp_path / "policy.yaml").unlink()
        eventually(lambda: webhook.metric("qosgate_policy_refused"))
        assert "patch" in webhook.http.post("/mutate", json=review(pod())).json()["response"]


def test_without_a_good_policy_the_server_is_alive_but_not_ready(tmp_path):
    (tmp_path / "policy.yaml").write_text(BAD)
    with Webhook(tmp_path, "--offline", "--policy", tmp_path / "policy.yaml") as webhook:
        webhook.wait_for("/healthz")
        readiness = webhook.http.get("/readyz")
        assert (readiness.status_code, "line 3" in readiness.text) == (503, True)
        assert webhook.http.post("/validate", json=review(pod())).status_code == 503
        (tmp_path / "policy.yaml").write_text(ENFORCE)
        webhook.wait_for("/readyz")
