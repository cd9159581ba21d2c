"""Pods created through a real API server."""

import json

import pytest

from qosgate.patching.record import RECORD_ANNOTATION
from testbed.processes import eventually
from tests.builders import (
    ENFORCE,
    ROOT,
    autoscaler,
    container,
    cpu_max,
    env_of,
    first,
    limit_ref,
    owned_by,
    pod,
    quota,
    resources,
    review,
    shown,
    utilization,
    warnings,
    workload,
)
from tests.mock_server import other_webhook
from tests.versions import skip_without

STRICT = "rules: {memoryLimit: {missing: deny}, bounds: {cpu: {maxRequest: 200m}}}"


def is_limited(manifest):
    return "cpu" in first(manifest)["resources"].get("limits", {})


def test_audit_changes_nothing_and_records_everything(plane, webhook, namespace):
    webhook.set_policy(STRICT)
    secret = [{"name": "JAVA_TOOL_OPTIONS", "value": "-Dpassword=hunter2"}]
    manifest = pod(container(memory="1Gi", env=secret), namespace=namespace)
    plane.create(manifest, dry_run=True)
    response = plane.submit(manifest)

    assert (response.status_code, warnings(response)) == (201, [])
    assert is_limited(response.json())
    assert "annotations" not in response.json()["metadata"]
    [line] = eventually(lambda: webhook.events(namespace=namespace, dryRun=False))
    assert (line["mode"], line["verdict"], line["allowed"], line["qosAfter"]) == ("audit", "deny", True, "Burstable")
    assert [(each["rule"], each["outcome"]) for each in line["findings"]] == [
        ("cpuLimit", "changed"),
        ("runtimes", "changed"),
        ("memoryLimit", "denied"),
        ("bounds", "denied"),
    ]
    assert "hunter2" not in webhook.log.read_text()
    assert webhook.metric("qosgate_findings_total", namespace=namespace, mode="audit", outcome="denied") == 2
    annotations = webhook.http.post("/validate", json=review(manifest)).json()["response"]["auditAnnotations"]
    assert (annotations["qos-class"], json.loads(annotations["findings"])) == ("Burstable", line["findings"])


def test_warn_tells_the_client(plane, webhook, namespace):
    webhook.set_policy(f"mode: warn\n{STRICT}")
    response = plane.submit(pod(namespace=namespace))
    assert is_limited(response.json())
    assert warnings(response)[0].startswith('qosgate: would deny: container "app" has a CPU request of 250m.')
    assert warnings(response)[1].startswith('qosgate: would change: container "app" has its CPU limit of 500m removed')


def test_enforce_patches_and_counts_once(plane, webhook, namespace):
    webhook.set_policy(ENFORCE + "rules: {cpuLimit: {guaranteed: remove}}")
    demoted = {"mode": "enforce", "qos_before": "Guaranteed", "qos_after": "Burstable"}
    before = webhook.metric("qosgate_pods_total", **demoted)
    proxy = container(cpu="/2", memory="/1Gi", env=[limit_ref("PROXY_CPUS")])
    stored = plane.create(pod(proxy, namespace=namespace) | {"status": {"qosClass": "Guaranteed"}})

    assert first(stored)["resources"] == resources("2", "1Gi/1Gi")
    assert (env_of(first(stored))["PROXY_CPUS"], stored["status"]["qosClass"]) == ("2", "Burstable")
    assert webhook.metric("qosgate_findings_total", namespace=namespace, reason="removed") == 1
    assert webhook.metric("qosgate_pods_total", **demoted) == before + 1


def test_a_denial_lists_every_violation(plane, webhook, namespace):
    webhook.set_policy(ENFORCE + STRICT)
    manifest = pod(container(), container("log", "10m", "8Mi"), namespace=namespace)
    error = plane.kubectl("create", "-f-", stdin=json.dumps(manifest)).stderr
    assert error.startswith("Error from server (Forbidden)")
    assert error.splitlines()[1:] == [
        '  - container "log" has no memory limit. Set resources.limits.memory (rules.memoryLimit.missing).',
        '  - container "app" has a CPU request of 250m. Set it to at most 200m (rules.bounds.cpu.maxRequest).',
    ]


@pytest.mark.parametrize(
    ("rule", "cpu", "memory", "expected"),
    [
        ("requests: {missing: ignore}", "", "/1Gi", "silent"),
        ("requests: {missing: warn}", "", "/1Gi", "warned"),
        ("requests: {missing: deny}", "", "/1Gi", "denied"),
        ("requests: {missing: deny, defaults: {cpu: 50m, memory: 64Mi}}", "", "/32Mi", resources("50m", "32Mi/32Mi")),
        ("memoryLimit: {missing: ignore}", "1", "1Gi", "silent"),
        ("memoryLimit: {missing: warn}", "1", "1Gi", "warned"),
        ("memoryLimit: {missing: deny}", "1", "1Gi", "denied"),
        ("memoryLimit: {missing: fromRequest}", "1", "1Gi", resources("1", "1Gi/1Gi")),
        ("memoryLimit: {equalsRequest: ignore}", "1", "1G/1Gi", "silent"),
        ("memoryLimit: {equalsRequest: warn}", "1", "1G/1Gi", "warned"),
        ("memoryLimit: {equalsRequest: deny}", "1", "1G/1Gi", "denied"),
        ("memoryLimit: {equalsRequest: raiseRequest}", "1", "1G/1Gi", resources("1", "1Gi/1Gi")),
        ("cpuLimit: {action: ignore}", "1/2", "/1Gi", "silent"),
        ("cpuLimit: {action: remove}", "1/2", "/1Gi", resources("1", "1Gi/1Gi")),
        ("cpuLimit: {action: forbid}", "1/2", "/1Gi", "denied"),
        ("cpuLimit: {action: require}", "1", "/1Gi", "denied"),
        ("cpuLimit: {guaranteed: keep}", "1000m/1", "1024Mi/1Gi", "warned"),
        ("cpuLimit: {guaranteed: removeFractional}", "/500m", "/1Gi", resources("500m", "1Gi/1Gi")),
        ("bounds: {action: warn, memory: {maxLimit: 1G}}", "1", "/1Gi", "warned"),
        ("bounds: {action: deny, memory: {maxLimit: 1G}}", "1", "/1Gi", "denied"),
        ("bounds: {cpu: {minRequest: 2}}", "1e4294967296", "/1Gi", "denied"),
        ("qos: {action: warn, allowed: [Guaranteed]}", "1", "/1Gi", "warned"),
        ("qos: {action: deny, allowed: [Guaranteed]}", "1", "/1Gi", "denied"),
    ],
)
def test_each_action_admits_patches_or_denies_on_a_real_server(plane, webhook, namespace, rule, cpu, memory, expected):
    webhook.set_policy(f"{ENFORCE}rules: {{{rule}}}")
    response = plane.submit(pod(container(cpu=cpu, memory=memory), namespace=namespace))
    if response.status_code == 403:
        outcome = "denied"
    elif '"containers"' in response.json()["metadata"].get("annotations", {}).get(RECORD_ANNOTATION, ""):
        outcome = first(response.json())["resources"]
    else:
        outcome = "warned" if warnings(response) else "silent"
    assert outcome == expected


def test_an_override_follows_a_namespace_label(plane, webhook, namespace):
    webhook.set_policy((ROOT / "examples/rollout.yaml").read_text())
    assert is_limited(plane.create(pod(namespace=namespace), dry_run=True))
    plane.kubectl("label", "namespace", namespace, "qosgate.io/mode=enforce").check_returncode()
    eventually(lambda: not is_limited(plane.create(pod(namespace=namespace), dry_run=True)))


def test_an_expired_exemption_no_longer_waives_and_says_so(plane, webhook, namespace):
    policy = ENFORCE + "rules: {cpuLimit: {action: forbid}}\nexemptions: [{name: old, rules: [cpuLimit], expires: %s}]"
    webhook.set_policy(policy % "9000-01-01")
    assert plane.submit(pod(namespace=namespace), dry_run=True).is_success
    webhook.set_policy(policy % "2020-01-01")
    assert 'The exemption "old" expired on 2020-01-01' in plane.submit(pod(namespace=namespace)).json()["message"]


def test_a_request_that_a_later_webhook_raises_raises_the_quota(plane, webhook, namespace):
    webhook.set_policy(ENFORCE)
    raised = {"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": "3"}
    with other_webhook(plane, webhook, namespace, lambda _: {"patch": [raised]}):
        stored = plane.create(pod(namespace=namespace))
    assert (first(stored)["resources"], shown(stored)) == (resources("3", "128Mi/256Mi"), {"app": cpu_max(3)})


def test_a_sidecar_injected_after_us_loses_its_limit_too(plane, webhook, namespace):
    webhook.set_policy(ENFORCE)
    injection = {"op": "add", "path": "/spec/containers/0", "value": container("proxy", cpu="100m/2")}
    with other_webhook(plane, webhook, namespace, lambda _: {"patch": [injection]}):
        stored = plane.create(pod(namespace=namespace))
    assert shown(stored) == {"proxy": cpu_max(2), "app": cpu_max(0.5)}
    assert [each["resources"]["limits"] for each in stored["spec"]["containers"]] == [{"memory": "256Mi"}] * 2
    record = json.loads(stored["metadata"]["annotations"][RECORD_ANNOTATION])["containers"]
    assert {name: entry["limits"]["cpu"] for name, entry in record.items()} == {"app": "500m", "proxy": "2"}


@pytest.mark.parametrize(
    "containers",
    [
        None,
        [],
        [container(cpu="2/1")],
        [container(cpu="-1/1")],
        [container(), container()],
        [container(env=[limit_ref("A") | {"value": "1"}])],
        [container(env=[limit_ref("A", divisor="1Mi")])],
    ],
)
def test_an_invalid_pod_is_left_for_the_api_server_to_refuse(plane, webhook, namespace, containers):
    webhook.set_policy(ENFORCE)
    assert plane.submit(pod(namespace=namespace) | {"spec": {"containers": containers}}).status_code == 422


def test_a_quota_takes_effect_as_it_comes_and_goes(plane, webhook, namespace):
    def outcome():
        response = plane.submit(pod(namespace=namespace), dry_run=True)
        return response.is_success and ("kept" if is_limited(response.json()) else "removed")

    webhook.set_policy(ENFORCE)
    stored = plane.create(quota("limits.cpu", namespace=namespace))
    eventually(lambda: outcome() == "kept")
    plane.delete(stored)
    eventually(lambda: outcome() == "removed")


def test_a_valid_pod_that_looks_invalid_to_us_is_still_denied(plane, webhook, namespace):
    webhook.set_policy(ENFORCE + "rules: {cpuLimit: {action: forbid}}")
    disguise = {"requests": {"ephemeral-storage": "2"}, "limits": {"ephemeral-storage": "1000E"}}  # Sent to us as "1".
    assert plane.submit(pod(container(), container("b", resources=disguise), namespace=namespace)).status_code == 403


def test_a_huge_watched_object_is_just_another(plane, webhook, namespace):
    webhook.set_policy(ENFORCE + "rules: {requests: {missing: deny, defaults: {cpu: 50m}}}")
    external = {"metric": {"name": "<" * 800_000}, "target": {"type": "Value", "value": "1"}}
    scaler = plane.create(
        autoscaler(utilization("cpu", 60), {"type": "External", "external": external}, namespace=namespace)
    )
    metadata = owned_by("apps/v1", "ReplicaSet", "api-1", labels={"pod-template-hash": "1"})
    scaled = pod(container(cpu=""), namespace=namespace, metadata=metadata)
    eventually(lambda: "HorizontalPodAutoscaler" in plane.submit(scaled, dry_run=True).json().get("message", ""))
    plane.delete(scaler)


def test_only_a_kubelet_makes_a_mirror_pod(plane, webhook, namespace):
    webhook.set_policy(ENFORCE + "rules: {cpuLimit: {action: forbid}}")
    mirror = pod(namespace=namespace, metadata={"annotations": {"kubernetes.io/config.mirror": "1"}}, nodeName="one")
    assert plane.submit(mirror).status_code == 403
    with plane.client("system:node:one") as kubelet:
        assert kubelet.post(f"/api/v1/namespaces/{namespace}/pods", json=mirror).status_code == 201


def test_pod_level_limits_go_together_with_the_containers(plane, webhook, namespace):
    skip_without("PodLevelResources", plane)
    webhook.set_policy(ENFORCE)
    stored = plane.create(pod(namespace=namespace, resources=resources("/2", "/1Gi")))
    assert (stored["spec"]["resources"], is_limited(stored)) == (resources("250m", "128Mi/1Gi"), False)


@pytest.mark.parametrize(
    ("spare", "limited_and_recorded"), [(10, (True, False)), (100, (False, False)), (500, (False, True))]
)
def test_what_does_not_fit_in_the_annotations_is_left_out(plane, webhook, namespace, spare, limited_and_recorded):
    webhook.set_policy(ENFORCE)
    annotations = {"pad": "é" * ((256 * 1024 - spare) // 2)}
    stored = plane.create(pod(namespace=namespace, metadata={"annotations": annotations}))
    assert (is_limited(stored), RECORD_ANNOTATION in stored["metadata"]["annotations"]) == limited_and_recorded


def test_many_warnings_arrive_whole_with_a_count_of_the_rest(plane, webhook, namespace):
    webhook.set_policy("mode: warn")
    *shown, rest = warnings(plane.submit(pod(*(container(f"c{n}") for n in range(100)), namespace=namespace)))
    assert all(line.endswith(").") for line in shown)
    assert rest.startswith(f"qosgate: There are {200 - len(shown)} more")


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob", "ReplicaSet"])
@pytest.mark.parametrize("mode", ["audit", "warn", "enforce"])
def test_a_workload_is_warned_about_but_never_patched_or_denied(plane, webhook, namespace, kind, mode):
    webhook.set_policy(f"mode: {mode}\n{STRICT}")
    response = plane.submit(workload(kind, container(cpu="/1"), namespace=namespace), dry_run=True)
    assert (response.status_code, '"limits":{"cpu":"1"' in response.text) == (201, True)
    verb = {"warn": "would deny", "enforce": "denies"}.get(mode)
    expected = f'qosgate, for its pods: {verb}: container "app" has a CPU request of 1. Set it to at most 200m'
    assert [each.partition(" (")[0] for each in warnings(response)[:1]] == ([expected] if verb else [])


def test_a_deployments_replica_set_is_not_warned_about_again(plane, webhook, namespace):
    webhook.set_policy(ENFORCE)
    replica_set = workload("ReplicaSet", namespace=namespace)
    replica_set["metadata"] |= owned_by("apps/v1", "Deployment", "api")
    assert warnings(plane.submit(replica_set, dry_run=True)) == []
