"""A report on limits that have been raised, or would be."""

import json

import pytest

from testbed.history import SCRAPE_SECONDS, backfill
from testbed.prometheus import Prometheus
from tests.builders import first, patched
from tests.usage.shop import END, MIDDLE, NEW, OLD, START, iso, replica
from tests.usage.test_odd_histories import life

RAISE = "rules: {cpuLimit: {action: raise}}"


def series(source):
    for name, limit, start, end, throttled in (
        (f"api-{OLD}-bbbbb", 0.5, START, MIDDLE, 0.6),
        (f"api-{NEW}-x7k2p", 2, MIDDLE, END, 0.02),
        (f"settled-{OLD}-bbbbb", 2, START, MIDDLE, 0.3),
        (f"settled-{NEW}-x7k2p", 2, MIDDLE, END, 0.02),
        (f"java-{NEW}-x7k2p", 0.5, START, END, 0.4),
    ):
        own, times = life(name, 0.4, start, end, throttled), range(start, end + 1, SCRAPE_SECONDS)
        yield from own.series()
        if source == "kube-state-metrics":
            yield "kube_pod_container_resource_limits", own.labels | {"resource": "cpu"}, times, [limit] * len(times)
        else:
            yield "container_spec_cpu_quota", own.labels, times, [limit * 100_000] * len(times)
            yield "container_spec_cpu_period", own.labels, times, [100_000] * len(times)


@pytest.fixture(scope="module")
def cluster(own_plane):
    own_plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}})
    pods = [patched(replica(name, "250m/500m"), RAISE) for name in ("api", "settled")] + [replica("java", "250m/500m")]
    for each in pods:
        first(each)["image"] = "tomcat"
        own_plane.create(each)
    return ["report", "-A", "--kubeconfig", own_plane.kubeconfig(), "--window=2d", f"--until={iso(END)}"]


@pytest.mark.parametrize("source", ["kube-state-metrics", "cAdvisor"])
def test_only_a_raise_that_the_history_shows_is_a_gain(qosgate, cluster, need, tmp_path, source):
    need("promtool")
    backfill(tmp_path, series(source))
    with Prometheus(tmp_path, []) as prometheus:
        found, page = (qosgate(*cluster, "--prometheus", prometheus.url, each).stdout for each in ("-ojson", "-ohtml"))
    usage = {each["name"]: each["usage"][0] for each in json.loads(found)["workloads"]}
    assert {name: (each["limitFate"], each["comparison"]["wasRaised"]) for name, each in usage.items()} == {
        "api": ("limit raised", True),
        "settled": ("limit raised", False),
        "java": ("would be raised", False),
    }
    ratios = [usage["api"]["comparison"][side]["throttleRatio"] for side in ("before", "after")]
    assert ratios == pytest.approx([0.6, 0.02], abs=0.005)
    assert usage["api"]["whyKept"][0].startswith(
        "Its limit is raised from 500m, and not removed: it seems to run a JVM"
    )
    assert (page.count("throttled before, and"), "60.0% throttled before, and 2.0% now" in page) == (1, True)
