"""Stores and clusters as people really have them, against both a real Prometheus and a real VictoriaMetrics."""

import csv
import json
import subprocess
from datetime import datetime

import pytest
from pytest import approx  # noqa: PT013

from testbed.history import Life, backfill
from testbed.prometheus import Prometheus, VictoriaMetrics
from testbed.webhook import QOSGATE
from tests.builders import autoscaler, container, node, owned_by, patched, pod, quota, utilization, workload
from tests.fleet import install_custom_resource
from tests.usage.shop import DAY, MIB, NEW, OLD, iso, replica
from tests.usage.shop import END as NOW

HOUR = 3600
END = NOW - 600  # VictoriaMetrics holds back the last moments.
START = END - 3 * DAY
EARLY, LATE = START + DAY, START + 2 * DAY
LONG = "a-name.with-dots-" + "x" * 170
EXPORTER = {"namespace": "shop", "pod": f"exporter-{NEW}-x7k2p", "container": "app"}


def life(name, cores, start=START, end=END, throttled=None, **labels):
    labels = {"namespace": "shop", "pod": name, "container": "app", **labels}
    return Life(
        {key: value for key, value in labels.items() if value}, start, end, lambda _: cores, 400 * MIB, throttled
    )


def named(name, suffix="x7k2p", hash_=NEW):
    return f"{name}-{hash_}-{suffix}"


def series():
    lives = [
        life(named("unlabelled"), 0.05),
        *(life(named("unlabelled", suffix), 0.9, container="") for suffix in ("bbbbb", "ccccc")),
        *(life(named("cores"), 0.1, cpu=f"cpu{number:02}") for number in range(8)),
        *(life(named("both"), cores, cpu=name) for name, cores in (("cpu00", 0.2), ("cpu01", 0.2), ("total", 0.4))),
        *(life(named(name), 0.1) for name in ("exporter", "victim", "uncounted", "vertical", "keda")),
        *(life(f"{LONG}-{number}", 0.1, END - HOUR, namespace="long") for number in range(100)),
        *(
            life(
                f"nightly-{29_000_000 + day}-x7k2p",
                2,
                START + day * DAY + 120,
                START + day * DAY + 240,
                namespace="jobs",
            )
            for day in range(3)
        ),
        life(named("early", hash_=OLD), 0.4, end=EARLY, throttled=0.5),
        life(named("early"), 0.95, EARLY),
        life(named("late", hash_=OLD), 0.4, end=LATE, throttled=0.3, namespace="later"),
        life(named("late"), 0.5, LATE, namespace="later"),
        life(named("grown", hash_=OLD), 0.1, end=END - 3 * HOUR),
        life(named("grown"), 1.5, END - 3 * HOUR),
        life(named("raised", hash_=OLD), 0.4, end=EARLY, throttled=0.6, namespace="jobs"),
        life(named("raised"), 1, EARLY, throttled=0, namespace="jobs"),
        life(named("held"), 0.7, throttled=0.4, namespace="held"),
    ]
    for each in lives:
        yield from each.series()
    times = range(START, END + 1, 60)
    exported = EXPORTER | {"exported_namespace": "shop", "exported_pod": named("victim"), "exported_container": "app"}
    late = {"namespace": "later", "pod": named("late"), "container": "app"}
    for labels, moments in ((exported, [START + HOUR]), (late, [LATE, LATE + 2 * HOUR])):
        own = times[times.index(max(moments[0] - HOUR, LATE if labels is late else START)) :]
        yield (
            "kube_pod_container_status_restarts_total",
            labels,
            own,
            [sum(time >= each for each in moments) for time in own],
        )
        killed = own[own.index(moments[0]) :]
        yield (
            "kube_pod_container_status_last_terminated_reason",
            labels | {"reason": "OOMKilled"},
            killed,
            [1] * len(killed),
        )
    ended = {"namespace": "jobs", "pod": "nightly-29000001-x7k2p", "container": "app", "reason": "OOMKilled"}
    yield "kube_pod_container_status_terminated_reason", ended, range(EARLY + 240, EARLY + 840, 60), [1] * 10


def moved(manifest, namespace):
    return manifest | {"metadata": manifest["metadata"] | {"namespace": namespace}}


@pytest.fixture(scope="module")
def cluster(own_plane):
    install_custom_resource(own_plane, "autoscaling.k8s.io", "v1", "VerticalPodAutoscaler")
    vertical = {
        "apiVersion": "autoscaling.k8s.io/v1",
        "kind": "VerticalPodAutoscaler",
        "metadata": {"name": "sizer", "namespace": "shop"},
    }
    keda = autoscaler(utilization("cpu", 60), target="keda")
    keda["metadata"] |= owned_by("keda.sh/v1alpha1", "ScaledObject", "by-queue")
    fargate = {"eks.amazonaws.com/compute-type": "fargate"}
    for manifest in (
        *(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"team": "all"}}}
            for name in ("shop", "long", "jobs", "later", "held")
        ),
        *(
            node(f"fargate-{number}", None, **fargate) | {"status": {"allocatable": {"cpu": "2", "memory": "4Gi"}}}
            for number in range(6)
        ),
        *(replica("unlabelled", "1", suffix=suffix) for suffix in ("x7k2p", "bbbbb", "ccccc")),
        *(
            replica(name, "1", node=f"fargate-{number}")
            for number, name in enumerate(["cores", "both", "exporter", "victim", "vertical", "keda"])
        ),
        replica("grown", "2"),
        moved(replica("raised", "500m/4"), "jobs"),
        replica("uncounted", "200m/1"),
        patched(replica("early", "500m/1"), "mode: enforce"),
        moved(replica("late", "500m"), "later"),
        moved(replica("held", "500m/1"), "held"),
        quota("limits.cpu", namespace="held"),
        workload("CronJob", container(cpu="1"), name="nightly", namespace="jobs"),
        *(
            pod(
                container(cpu="1"),
                name=f"{LONG}-{n}",
                namespace="long",
                metadata=owned_by("apps/v1", "StatefulSet", LONG),
            )
            for n in range(100)
        ),
        vertical | {"spec": {"targetRef": {"kind": "Deployment", "name": "vertical"}}},
        keda,
        pod(namespace="long", metadata=owned_by("example.com/v1", "Thing", "=1+1;@x")),
    ):
        own_plane.create(manifest)
    return ["report", "--kubeconfig", own_plane.kubeconfig(), f"--until={iso(END)}"]


@pytest.fixture(scope="module", params=["prometheus", "victoria-metrics"])
def measured(request, cluster, need, tmp_path_factory):
    need(request.param)
    directory = tmp_path_factory.mktemp("store")
    if request.param == "prometheus":
        backfill(directory, series())
    with Prometheus(directory, []) if request.param == "prometheus" else VictoriaMetrics(directory, series()) as store:
        yield [*cluster, "--prometheus", store.url]


@pytest.fixture(scope="module")
def result(measured):
    run = subprocess.run([QOSGATE, *measured, "-A", "-ojson"], capture_output=True, text=True)
    found = json.loads(run.stdout)
    assert found["unread"] == []
    return found | {each["name"]: each["usage"][0] for each in found["workloads"]}


def test_replicas_with_no_container_label_get_no_suggestion_and_are_named(result):
    assert result["unlabelled"]["recommendedCpu"] is None
    assert f"for {named('unlabelled', 'bbbbb')}, {named('unlabelled', 'ccccc')}, so" in result["unlabelled"]["advice"]


def test_the_series_of_each_core_are_added_but_not_to_their_total(result):
    assert (result["cores"]["cpuP95"], result["both"]["cpuP95"]) == approx((0.8, 0.4), abs=0.005)


def test_an_exported_label_names_the_pod_that_was_killed(result):
    assert (result["victim"]["oomKilled"], result["exporter"]["oomKilled"]) == (True, False)


def test_fargate_frees_no_node(result):
    assert (result["capacity"]["pools"], result["capacity"]["coresFreed"] > 0) == ([], True)


def test_a_missing_metric_is_named(result):
    assert "no container_cpu_cfs_periods_total" in result["uncounted"]["advice"]


def test_a_hundred_long_names_are_all_measured(result):
    assert result[LONG]["coresInAll"] == approx(10, rel=0.1)


def test_three_days_of_data_are_not_called_seven(qosgate, measured):
    assert "Measured for 3 days, from" in qosgate(*measured, "-nheld").stdout


def test_a_cron_job_between_runs_is_sized_and_its_minutes_count_as_minutes(result):
    nightly = result["nightly"]
    assert (nightly["recommendedCpu"], nightly["oomKilled"], nightly["recommendedMemory"]) == (approx(2.4), True, None)
    assert nightly["coresInAll"] * 2 * DAY == approx(3 * 2 * 150, rel=0.25)


def test_each_container_is_split_where_its_own_limit_went(result):
    for name, moment, ratio in (("early", EARLY, 0.5), ("late", LATE, 0.3)):
        comparison = result[name]["comparison"]
        assert datetime.fromisoformat(comparison["at"]).timestamp() == approx(moment, abs=600)
        assert (comparison["before"]["throttleRatio"], comparison["after"]["hasLimit"]) == (
            approx(ratio, abs=0.001),
            False,
        )
    late = result["late"]["comparison"]
    assert [(late[side]["restarts"], late[side]["oomKills"]) for side in ("before", "after")] == [(0, 0), (2, 2)]
    shifts = [(result["rollout"][key]["before"], result["rollout"][key]["after"]) for key in ("severe", "limits")]
    assert shifts == [(4, 1), (6, 4)]


def test_a_kept_limit_gets_its_blockers_remedy_and_a_clipped_request_is_flagged(result):
    held = result["held"]
    assert ("Remove the limit" in held["advice"], "Remove limits.cpu from its spec.hard" in held["whyKept"][0]) == (
        False,
        True,
    )
    assert "already uses more than its CPU request" in held["warnings"][0]


def test_a_workload_is_not_sized_for_a_past_that_it_has_left(result):
    assert (result["grown"]["recommendedCpu"], "1.50 cores for the last hour" in result["grown"]["advice"]) == (
        None,
        True,
    )
    assert (result["raised"]["recommendedCpu"], result["raised"]["warnings"]) == (approx(1.2), [])


def test_other_autoscalers_are_named(result):
    assert (result["vertical"]["recommendedCpu"], '"sizer" sets its requests' in result["vertical"]["advice"]) == (
        None,
        True,
    )
    assert 'ScaledObject "by-queue" owns it' in result["autoscalers"][0]["warnings"][-1]


def test_a_container_that_fills_the_cores_it_is_shown_is_told_of_the_minimum(result):
    assert ["runtimes.minimum to 2" in str(result[name]["warnings"]) for name in ("early", "late")] == [True, False]


def test_in_csv_a_formula_stays_text(qosgate, measured):
    rows = list(csv.DictReader(qosgate(*measured, "-nlong", "-ocsv", "--team-label=team").stdout.splitlines()))
    assert {(each["team"], each["name"], each["cpuLimit"]) for each in rows} == {
        ("all", LONG, ""),
        ("all", "'=1+1;'@x", "0.5"),
    }
