"""What is told of the mutating call's work, which the validating call sees only in the record."""

import json

import pytest

from qosgate.patching.record import RECORD_ANNOTATION
from qosgate.policy.loading import load_policy
from qosgate.webhook.handler import Context
from qosgate.webhook.review import Review
from qosgate.webhook.validate import validate_pod
from testbed.processes import eventually
from tests.builders import ENFORCE, NOW, container, facts_of, first, limit_ref, patched, pod, review, warnings

EVERY_CHANGE = """
rules:
  requests: {defaults: {cpu: 50m}}
  memoryLimit: {missing: fromRequest, equalsRequest: raiseRequest}
"""
FORGED = json.dumps({"version": 1, "containers": {"app": {"limits": {"cpu": "9"}, "env": {"PASSWORD": {}}}}})


def findings(webhook, namespace, name):
    [line] = eventually(lambda: webhook.events(namespace=namespace, pod=name))
    return line["findings"]


def test_enforce_says_all_that_warn_says(plane, webhook, namespace):
    env = [limit_ref("CORES"), {"name": "JAVA_TOOL_OPTIONS", "value": "-ea"}]
    containers = [container(env=env), container("bare", "", "1Gi"), container("idle", "0/1", "/1Gi"), container("b")]
    for mode in ("warn", "enforce"):
        webhook.set_policy(f"mode: {mode}{EVERY_CHANGE}")
        plane.create(pod(*containers, name=mode, namespace=namespace))
    warned, enforced = (sorted(findings(webhook, namespace, mode), key=str) for mode in ("warn", "enforce"))
    assert {each["reason"] for each in warned} >= {"added", "jvm", "raised", "removed", "pinned", "zero-request"}
    assert enforced == warned


@pytest.mark.parametrize("others", [{}, {"annotations": {"a": "b"}}, {"labels": {"a": "b"}}], ids=str)
@pytest.mark.parametrize("how", [["create"], ["apply", "--server-side"]], ids=" ".join)
@pytest.mark.parametrize("limited", [[], ["log"]], ids=["nothing to do", "another container is patched"])
def test_a_record_that_the_author_wrote_is_not_our_work(plane, webhook, namespace, how, others, limited):
    webhook.set_policy(ENFORCE + "rules: {runtimes: {pin: false}}")
    app = container(cpu="1", env=[{"name": "PASSWORD", "value": "hunter2"}])
    metadata = others | {"annotations": {RECORD_ANNOTATION: FORGED, **others.get("annotations", {})}}
    manifest = pod(app, *map(container, limited), namespace=namespace, metadata=metadata)
    created = plane.kubectl(*how, "-f-", stdin=json.dumps(manifest))
    assert (created.returncode, created.stderr.count("Warning")) == (0, len(limited)), created.stderr
    assert [each["container"] for each in findings(webhook, namespace, "web")] == limited
    assert webhook.metric("qosgate_findings_total", namespace=namespace) == len(limited)


def test_a_key_that_only_looks_like_a_claim_hides_nothing(plane, webhook, namespace):
    webhook.set_policy(ENFORCE)
    response = plane.submit(pod(container(args=[f"f:{RECORD_ANNOTATION}"]), namespace=namespace))
    assert "CPU limit of 500m removed" in warnings(response)[0]


@pytest.mark.parametrize(("memory", "later"), [("1Gi/1Gi", {}), ("", {"limits": {"memory": "1Gi"}})])
def test_a_pod_is_still_denied_when_a_later_webhook_has_replaced_its_resources(memory, later):
    rules = "requests: {missing: deny, defaults: {memory: 1Mi}}, memoryLimit: {equalsRequest: raiseRequest}"
    policy = f"{ENFORCE}rules: {{{rules}}}"
    manifest = patched(pod(container(memory=memory)), policy)
    first(manifest)["resources"] = later
    context = Context(load_policy(policy.encode()), None, facts_of("shop"), NOW)
    assert not validate_pod(Review(json.dumps(review(manifest)).encode()), context).answer.allowed
