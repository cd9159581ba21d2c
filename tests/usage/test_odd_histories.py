"""Histories that would mislead if they were taken at face value."""

import json

import pytest

from testbed.history import Life, backfill
from testbed.prometheus import Prometheus
from tests.builders import autoscaler, container, owned_by, pod, resources, utilization
from tests.usage.shop import END, MIB, NEW, OLD, START, iso, replica

HOUR = 3600
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False"}]}
KILLED_LONG_AGO = {"terminated": {"reason": "OOMKilled", "exitCode": 137, "finishedAt": "2020-01-01T00:00:00Z"}}


def life(name, cores, start=START, end=END, throttled=None, **labels):
    labels = {"namespace": "shop", "pod": name, "container": "app", **labels}
    return Life(labels, start, end, lambda _: cores, 400 * MIB, throttled)


def series():
    for each in (
        life(f"fresh-{OLD}-bbbbb", 0.5, end=END - 600, throttled=0.6),
        life(f"fresh-{OLD}-ccccc", 0.05, end=END - 600, throttled=0),
        life(f"fresh-{NEW}-x7k2p", 1.5, END - 600),
        life("db-0", 0.2, end=START + 12 * HOUR, throttled=0.6, id="limited"),
        life("db-0", 1, START + 12 * HOUR, id="freed"),
        life(f"rolling-{NEW}-bbbbb", 0.66),
        life(f"rolling-{NEW}-ccccc", 0.66),
        life("whole", 0.5),
        life("newcomer", 0.5, END - 2 * HOUR, throttled=0.3),
    ):
        yield from each.series()
    for name, labels, times, values in life("sparse", 0.5).series():
        yield name, labels, times[::5], values[::5]


@pytest.fixture(scope="module")
def options(own_plane, need, tmp_path_factory):
    own_plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}})
    for manifest in (
        replica("fresh", "1"),
        replica("rolling", "2", suffix="bbbbb"),
        replica("rolling", "200m", suffix="ccccc"),
        autoscaler(utilization("cpu", 60), target="rolling"),
        pod(container(cpu="1"), name="db-0", metadata=owned_by("apps/v1", "StatefulSet", "db")),
        pod(container(cpu="", memory=""), name="whole", resources=resources("4", "4Gi")),
        pod(container(cpu="200m/1"), name="newcomer"),
    ):
        own_plane.create(manifest)
    own_plane.patch(own_plane.create(replica("rolling", "100", node="")), {"status": UNSCHEDULABLE}, "status")
    killed = {"containerStatuses": [{"name": "app", "lastState": KILLED_LONG_AGO}]}
    own_plane.patch(
        own_plane.create(pod(container(cpu="1"), name="sparse")), {"status": killed}, "status"
    ).raise_for_status()
    need("promtool")
    backfill(directory := tmp_path_factory.mktemp("prometheus"), series())
    with Prometheus(directory, []) as prometheus:
        yield ["-A", "--kubeconfig", own_plane.kubeconfig(), "--prometheus", prometheus.url, f"--until={iso(END)}"]


def test_odd_histories_get_the_right_suggestion_or_none(qosgate, options):
    found = {
        each["name"]: each["usage"][0] for each in json.loads(qosgate("report", *options, "-ojson").stdout)["workloads"]
    }
    assert {name: each["recommendedCpu"] or each["advice"] for name, each in found.items()} == {
        "fresh": "There is not enough data.",
        "db": 1.2,
        "newcomer": "The limit holds its usage down. Remove or raise the limit, then measure again.",
        "rolling": 0.792,
        "sparse": 0.6,
        "whole": "The pod is sized by spec.resources, so there is no suggestion.",
    }
    assert (found["whole"]["warnings"], found["sparse"]["recommendedMemory"]) == ([], 480 * MIB)


def test_pods_are_summed_one_by_one_and_only_once_they_have_a_node(qosgate, options):
    result = json.loads(qosgate("report", *options, "-ojson").stdout)
    [scaler] = result["autoscalers"]
    assert (scaler["replicas"], scaler["calledFor"], scaler["metrics"][0]["targetAfter"]) == (2, 2, "83%")
    assert result["capacity"]["cpuRequested"] == 9.4


@pytest.mark.parametrize("split", [[], [f"--compare-to={iso(START + 12 * HOUR)}"]])
def test_a_workload_that_came_after_the_split_has_no_before(qosgate, options, split):
    result = json.loads(qosgate("report", *options, *split, "-ojson").stdout)
    [comparison] = [each["usage"][0]["comparison"] for each in result["workloads"] if each["name"] == "newcomer"]
    before, after = comparison["before"], comparison["after"]
    assert (before["throttleRatio"], before["seconds"], after["throttleRatio"]) == (None, 0, pytest.approx(0.3))
    assert result["rollout"]["severe"]["before"] == 2
    assert "Worse: shop/newcomer" not in qosgate("report", *options, *split).stdout


def test_a_time_before_the_stores_first_data_is_not_compared_with(qosgate, options):
    run = qosgate("report", *options, f"--compare-to={iso(START - HOUR)}")
    assert (run.returncode, "Pass a later --compare-to" in run.stderr) == (2, True)
    assert ("Before:" in run.stdout, "rose from 0.0%" in run.stdout) == (False, False)
