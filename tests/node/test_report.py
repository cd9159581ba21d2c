"""`qosgate top` and `qosgate report` on live cAdvisor data."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path

from testbed.processes import eventually
from testbed.prometheus import Prometheus, api_server_job
from testbed.webhook import QOSGATE
from tests.builders import workload
from tests.node.kernel import check_top_against_the_kernel


def test_top_agrees_with_the_kernel_with_nothing_installed(node):
    check_top_against_the_kernel(node, "top-v1")


def check_that_it_is_found(node, prometheus):
    """A pod on the host's network stands for the one that Prometheus would run in."""
    node.create_namespace("monitoring")
    node.kubectl(
        "create -f-",
        workload(
            "Deployment", node.bursty(), namespace="monitoring", hostNetwork=True, terminationGracePeriodSeconds=0
        ),
    )
    node.kubectl("rollout status -n monitoring deployment/api")
    for name, port in (("a-prometheus-that-is-down", 9), ("prometheus-server", prometheus.port)):
        node.kubectl(f"expose -n monitoring deployment/api --name={name} --port=9090 --target-port={port}")
    [found] = eventually(
        lambda: (
            (each := json.loads(node.run(QOSGATE, "report", "-nshop", "--fail-on=never", "-ojson")))["window"]
            and each["workloads"]
        ),
        30,
    )
    assert found["usage"][0]["comparison"]["before"]["throttleRatio"] > 0.1
    check_that_top_falls_back_on_it(node)
    node.kubectl("delete -n monitoring deployment/api")


def check_that_top_falls_back_on_it(node):
    node.kubectl("create clusterrole no-nodes-proxy --verb=get --resource=services/proxy")
    for role in ("view", "no-nodes-proxy"):
        node.kubectl(f"create clusterrolebinding tenant-{role} --clusterrole={role} --user=tenant")

    def measured():
        result = json.loads(node.run(QOSGATE, "top", "-nmonitoring", "--as=tenant", "-ojson"))
        return result["containers"][0]["throttled"] and result

    result = eventually(measured, 90, pause=3)
    [found] = result["containers"]
    assert (result["source"], found["severity"], found["throttledSinceStart"] > 0.1) == ("prometheus", "severe", True)


def test_the_report_names_the_throttled_pod_and_shows_it_freed(node, rollout_values, tmp_path):
    def usage(*options):
        arguments = ["-n", "shop", "--prometheus", prometheus.url, "--fail-on=never", "-ojson", *options]
        try:
            [found] = json.loads(node.run(QOSGATE, "report", *arguments))["workloads"]
        except AssertionError:
            return {}  # Prometheus has no series yet.
        return {"name": found["name"], **found["usage"][0]}

    def roll_out():
        node.kubectl("rollout status -n shop deployment/api")
        eventually(lambda: len(node.get("pods -n shop")["items"]) == 1, 60)

    node.install(rollout_values)
    node.create_namespace("shop")
    node.kubectl("create -f-", workload("Deployment", node.bursty(), terminationGracePeriodSeconds=0))
    roll_out()
    ca = Path(os.environ["KUBECONFIG"]).with_name("ca.crt")
    job = api_server_job(str(node.http.base_url), node.token, ca, "/api/v1/nodes/node/proxy/metrics/cadvisor")
    with Prometheus(tmp_path, [job | {"scrape_interval": "3s", "scrape_timeout": "3s"}], host="0.0.0.0") as prometheus:
        limited = eventually(lambda: (found := usage()).get("throttleRatio") and found, 120)
        assert (limited["name"], limited["severity"], limited["limitFate"]) == ("api", "severe", "would be removed")
        assert limited["advice"] == "The limit holds its usage down. Remove or raise the limit, then measure again."

        node.kubectl("label namespace shop qosgate.io/mode=enforce")
        eventually(lambda: node.admit("shop") == "patched", 60)
        node.kubectl("rollout restart -n shop deployment/api")
        roll_out()
        moment = f"--compare-to={datetime.now(UTC).isoformat()}"
        freed = eventually(lambda: (found := usage(moment)).get("cpuMean") and found, 120)
        check_that_it_is_found(node, prometheus)
    print(limited, freed)
    assert (freed["limitFate"], freed["throttleRatio"]) == ("no limit", None)
    assert freed["before"]["throttleRatio"] > 0.1
    node.helm("uninstall", "qosgate", "--wait")
