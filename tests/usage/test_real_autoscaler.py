"""Our autoscaler arithmetic against the real controller manager, fed by a stand-in metrics API."""

import json
import re
import time
from datetime import UTC, datetime
from random import Random
from urllib.parse import unquote

from qosgate.kube.autoscaler import Autoscaler
from qosgate.kube.blocks import blocks_of
from qosgate.kube.pod import Pod, from_builtins
from qosgate.kube.scaling import counted_total, first_step, replicas_called_for, usage_ratio
from testbed.control_plane import path_of
from testbed.processes import eventually
from tests.builders import autoscaler, container, pod, utilization, workload
from tests.mock_server import mock_server

LONG_AGO = "2020-01-01T00:00:00Z"
READY = {"phase": "Running", "startTime": LONG_AGO}
READY["conditions"] = [{"type": "Ready", "status": "True", "lastTransitionTime": LONG_AGO}]
AVERAGE = {"type": "Resource", "resource": {"name": "cpu", "target": {"type": "AverageValue", "averageValue": "300m"}}}
CAUTIOUS = {"scaleUp": {"policies": [{"type": "Percent", "value": 50, "periodSeconds": 1}]}}


def cases():
    """Each as pods, their containers, each container's millicores and MiB, and the autoscaler's metrics and spec."""
    random, metrics = (
        Random(4),
        [utilization("cpu", 60), utilization("memory", 50), utilization("cpu", 80, "app"), AVERAGE],
    )
    for millicores in (501, 133, 134, 108, 107):  # The documented example, and both edges of the tolerance.
        yield 1 if millicores > 110 else 10, [container(cpu="200m")], millicores, 1, metrics[:1], {"maxReplicas": 20}
    for _ in range(35):
        containers = [container(cpu="200m"), container("proxy", random.choice(["100m", "100m", ""]))]
        spec = {"minReplicas": random.randint(1, 2), "maxReplicas": random.choice([6, 30])}
        spec |= {"behavior": CAUTIOUS} if random.random() < 0.3 else {}
        use = random.randint(5, 400), random.randint(10, 150)
        yield random.randint(2, 5), containers, *use, random.sample(metrics, random.randint(1, 2)), spec


def predict(scaler, manifest, pods, millicores, mebibytes):
    spec, blocks = scaler.spec, blocks_of(from_builtins(manifest, Pod).spec)
    ratios = []
    for metric in scaler.resource_metrics():
        each = millicores if metric.name == "cpu" else mebibytes * 1000 << 20
        used = each * pods * sum(metric.reads(block.name, block.role) for block in blocks)
        ratios.append(usage_ratio(metric, used, (counted_total(metric, blocks, "requests") or 0) * pods, pods))
    wanted = replicas_called_for(spec, ratios, pods)
    return first_step(spec, pods, wanted), wanted


def test_the_real_autoscaler_calls_for_the_replicas_that_we_predict(own_plane, need):
    def metrics_api(call):
        found = re.search(r"app=(\w+)", unquote(call.path))
        resources = [{"name": "pods", "namespaced": True, "kind": "PodMetrics", "verbs": ["get", "list"]}]
        if call.path.startswith("/apis/metrics.k8s.io/v1beta1/") and found:
            now = {"timestamp": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", "window": "30s"}
            answer = {"kind": "PodMetricsList", "items": [each | now for each in readings[found[1]]]}
            return 200, {}, json.dumps({"apiVersion": "metrics.k8s.io/v1beta1", **answer}).encode()
        answer = {
            "kind": "APIResourceList",
            "apiVersion": "v1",
            "groupVersion": "metrics.k8s.io/v1beta1",
            "resources": resources,
        }
        return (200, {}, json.dumps(answer).encode()) if "metrics.k8s.io" in call.path else (404, {}, b"{}")

    def observed():
        events = own_plane.get("/api/v1/namespaces/default/events?fieldSelector=reason=SuccessfulRescale")["items"]
        steps = {
            each["involvedObject"]["name"]: int(re.search(r"\d+", each["message"])[0]) for each in reversed(events)
        }
        deployments = own_plane.get("/apis/apps/v1/namespaces/default/deployments")["items"]
        sizes = {each["metadata"]["name"]: each["spec"]["replicas"] for each in deployments}
        return {name: (steps.get(name, size), size) for name, size in sizes.items()}

    need("kube-controller-manager")
    readings, predicted = {}, {}
    for number, (pods, containers, millicores, mebibytes, metrics, spec) in enumerate(cases()):
        name, use = f"w{number}", {"cpu": f"{millicores}m", "memory": f"{mebibytes}Mi"}
        deployment = workload("Deployment", *containers, name=name, namespace="default")
        deployment["spec"]["replicas"] = pods
        own_plane.create(deployment)
        readings[name] = []
        for index in range(pods):
            stored = own_plane.create(
                pod(*containers, name=f"{name}-{index}", namespace="default", metadata={"labels": {"app": name}})
            )
            own_plane.patch(stored, {"status": READY}, "status").raise_for_status()
            used = [{"name": each["name"], "usage": use} for each in containers]
            readings[name].append({"metadata": {"name": f"{name}-{index}"}, "containers": used})
        scaler = own_plane.create(autoscaler(*metrics, target=name, namespace="default", **spec))
        predicted[name] = predict(from_builtins(scaler, Autoscaler), stored, pods, millicores, mebibytes)

    with mock_server(metrics_api, own_plane.directory) as url:
        service = {"namespace": "default", "name": "metrics"}
        external = {"type": "ExternalName", "externalName": "localhost"}
        own_plane.create({"apiVersion": "v1", "kind": "Service", "metadata": service, "spec": external})
        spec = {"group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 1, "versionPriority": 1}
        spec |= {"service": service | {"port": int(url.rpartition(":")[2])}, "insecureSkipTLSVerify": True}
        api = {
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": {"name": "v1beta1.metrics.k8s.io"},
        }
        own_plane.create(api | {"spec": spec})
        eventually(
            lambda: own_plane.get(path_of(api, named=True))["status"].get("conditions", [{}])[0].get("status") == "True"
        )
        flags = ["--horizontal-pod-autoscaler-sync-period=2s", "--horizontal-pod-autoscaler-downscale-stabilization=1s"]
        with own_plane.controller_manager(
            "horizontalpodautoscaling", *flags, "--kube-api-qps=500", "--kube-api-burst=500"
        ):
            deadline, previous = time.monotonic() + 90, None
            while time.monotonic() < deadline and not previous == observed() == predicted:
                previous = observed()
                time.sleep(5)
            assert observed() == predicted
    assert [predicted[f"w{number}"] for number in range(5)] == [(4, 5), (1, 1), (2, 2), (10, 10), (9, 9)]
