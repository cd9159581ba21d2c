"""The alerts and panels about the fleet, as the chart renders them, on a real Prometheus with a day of history."""

import json
import subprocess
import time

import httpx
import pytest
import yaml

from testbed.history import Life, backfill
from testbed.prometheus import Prometheus

END = int(time.time()) // 60 * 60
START, LATELY = END - 26 * 3600, END - 2 * 3600
HEALTHY_UNTIL = LATELY - 600
# By pod: its node, request and limit, and its cores, throttled share and restarts an hour, before and lately.
PODS = {
    "throttled": ("calm", 0.1, 0.5, (0.1, 0.4), (0.02, 0.37), 0),
    "mild": ("calm", 0.5, 1, (0.3, 0.3), (0.05, 0.2), 0),
    "killed": ("calm", 0.1, None, (0.1, 0.1), None, 12),
    "sidecar": ("calm", 0.1, None, (0.1, 0.1), None, 12),
    "limited-and-killed": ("calm", 0.1, 1, (0.1, 0.1), (0, 0), 12),
    "restarted-once": ("calm", 0.1, None, (0.1, 0.1), None, 0.5),
    "greedy-with-room": ("calm", 0.1, None, (1, 1), None, 0),
    "greedy": ("pooled-1", 0.5, None, (0.5, 3.9), None, 0),
    "fair": ("pooled-2", 3, None, (1, 3.5), None, 0),
    "unsized": ("alone", None, None, (0.05, 3.9), None, 0),
}


def constant(name, labels, value=1, start=START):
    times = range(start, END + 1, 60)
    return name, labels, times, [value] * len(times)


def series():
    for node in ("calm", "pooled-1", "pooled-2", "alone"):
        yield constant("kube_node_info", {"node": node})
        yield constant("kube_node_status_allocatable", {"node": node, "resource": "cpu"}, 4)
        if node.startswith("pooled"):
            yield constant("kube_node_labels", {"node": node, "label_karpenter_sh_nodepool": "batch"})
    for name, (node, request, limit, cores, throttled, restarts) in PODS.items():
        labels, kind = {"namespace": "shop", "pod": name, "container": "app"}, "init_" * (name == "sidecar")
        for index, (start, end) in enumerate([(START, LATELY - 60), (LATELY, END)]):
            for job in ("kubelet", "cadvisor"):  # Scraped twice, as some clusters are.
                own = labels | {"id": str(index), "job": job}
                yield from Life(
                    own, start, end, lambda _, used=cores[index]: used, 1, throttled and throttled[index]
                ).series()
        yield constant("kube_pod_info", {"namespace": "shop", "pod": name, "node": node})
        yield constant(f"kube_pod_{kind}container_status_running", labels)
        for section, value in (("requests", request), ("limits", limit)):
            if value:
                yield constant(f"kube_pod_{kind}container_resource_{section}", labels | {"resource": "cpu"}, value)
        times = range(START, END + 1, 60)
        counts = [int(max(each - LATELY, 0) * restarts / 3600) for each in times]
        yield f"kube_pod_{kind}container_status_restarts_total", labels, times, counts
    deleted = {"namespace": "shop", "pod": "limited-and-deleted", "container": "app"}
    lifetime = range(LATELY, END - 600, 60)
    yield "kube_pod_container_status_restarts_total", deleted, lifetime, list(range(len(lifetime)))
    yield "kube_pod_container_resource_limits", deleted | {"resource": "cpu"}, lifetime, [1] * len(lifetime)
    for namespace, since in (("jobs", END - 1800), ("old-jobs", START)):
        for number in range(3):
            killed = {"namespace": namespace, "pod": f"job-{number}", "container": "app", "reason": "OOMKilled"}
            yield constant("kube_pod_container_status_terminated_reason", killed, start=since)
    sidecar = {"namespace": "meshed", "pod": "api", "container": "proxy"}
    yield constant("kube_pod_init_container_status_running", sidecar)
    yield constant("kube_pod_init_container_resource_limits", sidecar | {"resource": "cpu"})
    reverted = {"namespace": "reverted", "pod": "api", "container": "app"}
    yield constant("kube_pod_container_status_running", reverted)
    yield constant("kube_pod_container_resource_limits", reverted | {"resource": "cpu"}, start=LATELY)


@pytest.fixture(scope="module")
def query(need, tmp_path_factory):
    def query(expression, at):
        answer = httpx.post(f"{prometheus.url}/api/v1/query", data={"query": expression, "time": at}, trust_env=False)
        assert answer.is_success, answer.text
        return {
            next(each["metric"][key] for key in ("pod", "pool", "namespace") if key in each["metric"]): float(
                each["value"][1]
            )
            for each in answer.json()["data"]["result"]
        }

    need("promtool")
    backfill(directory := tmp_path_factory.mktemp("prometheus"), series())
    with Prometheus(directory, []) as prometheus:
        yield query


def rendered(helm, kind, *options):
    done = helm(
        "template",
        "--set=prometheusRule.enabled=true,grafanaDashboard.enabled=true",
        "-stemplates/monitoring.yaml",
        *options,
    )
    done.check_returncode()
    return next(each for each in yaml.safe_load_all(done.stdout) if each["kind"] == kind)


def test_each_alert_names_what_is_wrong_and_is_quiet_while_the_fleet_is_healthy(helm, query, need, tmp_path):
    spec = rendered(helm, "PrometheusRule")["spec"]
    (tmp_path / "rules.json").write_text(json.dumps(spec))
    subprocess.run([need("promtool"), "check", "rules", tmp_path / "rules.json"], check=True)
    rules = spec["groups"][1]["rules"]
    assert {each["alert"]: sorted(query(each["expr"], END)) for each in rules} == {
        "QosgateContainerThrottled": ["throttled"],
        "QosgateUnlimitedContainerFailing": ["jobs", "killed", "sidecar"],
        "QosgatePoolShortOfCpu": ["alone", "batch"],
        "QosgateContainerAboveRequest": ["greedy", "unsized"],
        "QosgateLimitsReturned": ["reverted"],
    }
    assert [each["alert"] for each in rules if query(each["expr"], HEALTHY_UNTIL)] == []
    assert all("`qosgate " in each["annotations"]["description"] for each in rules)


def test_each_panel_has_the_fleets_figures(helm, query):
    panels = json.loads(rendered(helm, "ConfigMap")["data"]["qosgate.json"])["panels"]
    found = [query(each["targets"][0]["expr"], END) for each in panels if "container" in each["targets"][0]["expr"]]
    assert [{key: round(value, 1) for key, value in each.items()} for each in found] == [
        {"shop": 3, "reverted": 1, "meshed": 1},
        {"throttled": 0.4, "mild": 0.2},
        {"killed": 12, "sidecar": 12, "restarted-once": 1},
        {"alone": 1, "batch": 0.9, "calm": 0.5},
        {"greedy": 3.9, "unsized": 3.9, "greedy-with-room": 1, "throttled": 0.4},
    ]


def test_an_alert_can_be_switched_off_by_its_name_and_by_no_other(helm):
    def names(*options):
        return {
            rule["alert"]
            for each in rendered(helm, "PrometheusRule", *options)["spec"]["groups"]
            for rule in each["rules"]
        }

    off = {"QosgateDown", "QosgatePoolShortOfCpu"}
    assert names() - names(f"--set-json=prometheusRule.disabled={json.dumps(list(off))}") == off
    assert helm("template", "--set=prometheusRule.disabled={QosgateUp}").returncode
