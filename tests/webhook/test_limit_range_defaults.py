"""A LimitRange's default, which the real API server fills in again after our patch."""

import base64
import json

import jsonpatch
import pytest

from testbed.processes import eventually
from tests.builders import (
    ENFORCE,
    container,
    cpu_max,
    first,
    limit_range,
    owned_by,
    pod,
    resources,
    review,
    shown,
    warnings,
    workload,
)
from tests.mock_server import other_webhook
from tests.versions import skip_without

DEFAULT = {"default": {"cpu": "300m"}, "defaultRequest": {"cpu": "100m"}}


@pytest.fixture
def defaulted(plane, webhook, namespace):
    webhook.set_policy(ENFORCE)
    plane.create(limit_range(namespace=namespace, **DEFAULT))
    bare = pod(container(cpu=""), namespace=namespace)
    eventually(lambda: "patch" in webhook.http.post("/mutate", json=review(bare)).json()["response"])
    eventually(lambda: shown(plane.create(bare, dry_run=True)))
    return namespace


@pytest.mark.parametrize(
    ("cpu", "memory", "request_", "cores"),
    [
        pytest.param("", "128Mi/256Mi", "100m", 0.3, id="the default itself"),
        pytest.param("2/4", "128Mi/256Mi", "2", 4, id="a request above it"),
        pytest.param("300m/4", "1Gi/1Gi", "300m", 4, id="Guaranteed if it were refilled"),
    ],
)
def test_the_limit_goes_and_the_authors_is_shown_and_reported(plane, defaulted, cpu, memory, request_, cores):
    response = plane.submit(pod(container(cpu=cpu, memory=memory), namespace=defaulted))
    stored = response.raise_for_status().json()
    assert (first(stored)["resources"], shown(stored)) == (resources(request_, memory), {"app": cpu_max(cores)})
    assert f"CPU limit of {cpu.partition('/')[2] or '300m'} removed" in warnings(response)[0]
    assert (stored["spec"]["priority"], stored["spec"]["preemptionPolicy"]) == (0, "PreemptLowerPriority")


@pytest.mark.parametrize(("limit", "stays"), [("4", "4"), ("300m", None)])
def test_a_pod_that_never_preempts_never_loses_that(plane, webhook, defaulted, qosgate, limit, stays):
    patient = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": defaulted}}
    plane.create(patient | {"value": 100, "preemptionPolicy": "Never"})
    app = container(cpu=f"200m/{limit}")
    manifest = pod(app, namespace=defaulted, priorityClassName=defaulted, preemptionPolicy="Never")
    # Any call may be the last, if the one before it has failed.
    patch = webhook.http.post("/mutate", json=review(manifest)).json()["response"]["patch"]
    assert b"/spec/preemptionPolicy" not in base64.b64decode(patch)
    stored = eventually(lambda: (response := plane.submit(manifest, dry_run=True)).is_success and response.json())
    assert (stored["spec"]["preemptionPolicy"], first(stored)["resources"]["limits"].get("cpu")) == ("Never", stays)
    plane.create(workload("Job", app, namespace=defaulted, priorityClassName=defaulted))
    scan = qosgate("scan", "-n", defaulted, "--kubeconfig", plane.kubeconfig(), "--policy-configmap=qosgate/policy")
    assert ("preemptionPolicy of Never" in scan.stdout) == bool(stays)


def test_a_resize_whose_second_call_fails_says_so_and_the_old_limit_can_be_had(plane, webhook, defaulted):
    def resize(**limits):
        change = {"name": "app", "resources": {"limits": limits}}
        return plane.patch(stored, {"spec": {"containers": [change]}}, "resize").raise_for_status()

    skip_without("pods/resize", plane)
    stored = plane.create(pod(container(cpu="200m/4"), namespace=defaulted))
    path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/zz-qosgate"

    def reinvoke(policy):
        hook = {"name": "mutating.zz-qosgate.test", "reinvocationPolicy": policy}
        plane.patch(plane.get(path), {"webhooks": [hook]}).raise_for_status()
        trial = pod(name="trial", namespace=defaulted)
        eventually(
            lambda: ("cpu" in first(plane.create(trial, dry_run=True))["resources"]["limits"]) == (policy == "Never")
        )

    reinvoke("Never")
    try:
        capped = resize(memory="300Mi")
    finally:
        reinvoke("IfNeeded")
    assert first(capped.json())["resources"]["limits"]["cpu"] == "300m"
    assert "could not call qosgate" in warnings(capped)[-1]
    assert first(resize(cpu="4").json())["resources"]["limits"]["cpu"] == "4"


@pytest.mark.parametrize("name", ["aaa-before-us", "zzz-after-us"])
def test_an_injected_sidecar_loses_the_default_too(plane, webhook, defaulted, name):
    injection = {"op": "add", "path": "/spec/containers/-", "value": {"name": "proxy", "image": "proxy"}}
    with other_webhook(plane, webhook, defaulted, lambda _: {"patch": [injection]}, name=name):
        stored = plane.create(pod(namespace=defaulted))
    assert shown(stored) == {"app": cpu_max(0.5), "proxy": cpu_max(0.3)}
    assert stored["spec"]["containers"][1]["resources"] == resources("100m")


def test_a_copy_of_a_patched_pod_keeps_its_quota_though_its_request_is_above_the_default(plane, defaulted):
    original = plane.create(pod(container(cpu="2/4"), namespace=defaulted), dry_run=True)
    copy = pod(namespace=defaulted, metadata={"annotations": original["metadata"]["annotations"]})
    stored = plane.create(copy | {"spec": original["spec"]})
    assert (stored["spec"], shown(stored)) == (original["spec"], {"app": cpu_max(4)})


@pytest.mark.parametrize("objection", [{}, owned_by("db.example/v1", "Cluster", "x")])
def test_a_default_that_qosgate_has_not_heard_of_is_never_taken_for_the_authors(webhook, namespace, objection):
    def mutated(manifest):
        patch = webhook.http.post("/mutate", json=review(manifest)).json()["response"]["patch"]
        return jsonpatch.apply_patch(manifest, json.loads(base64.b64decode(patch)))

    webhook.set_policy(ENFORCE)
    once = mutated(pod(container(cpu="2/4"), namespace=namespace))
    first(once)["resources"]["limits"]["cpu"] = "300m"
    once["metadata"] |= objection
    twice = mutated(once)
    expected = ("4", {}) if objection else (None, {"app": cpu_max(4)})
    assert (first(twice)["resources"]["limits"].get("cpu"), shown(twice)) == expected


def test_fix_leaves_the_limit_and_scan_calls_the_patched_pod_done(plane, defaulted, qosgate):
    options = ["--kubeconfig", plane.kubeconfig(), "-n", defaulted, "--policy-configmap=qosgate/policy"]
    manifest = json.dumps(pod(namespace=defaulted))
    run = qosgate("fix", "-", *options, stdin=manifest)
    assert (run.returncode, run.stdout, "Leave it to the webhook" in run.stderr) == (0, manifest, True)
    plane.create(pod(namespace=defaulted))
    [row] = json.loads(qosgate("scan", *options, "-ojson").stdout)["workloads"]
    assert (row["patchedPods"], row["unpatchedPods"]) == (1, 0)
