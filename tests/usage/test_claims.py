"""A report claims only what its history shows, and gives no advice that harms. Each namespace is one case."""

import json
import re
import subprocess

import pytest

from testbed.history import Life, backfill
from testbed.prometheus import Prometheus
from testbed.webhook import QOSGATE
from tests.builders import container, owned_by, patched, pod, quota, workload
from tests.usage.shop import DAY, END, MIB, NEW, OLD, START, iso, replica

MIDDLE, JUST_NOW = END - DAY, END - 1800
KILLED = {"terminated": {"reason": "OOMKilled", "exitCode": 137, "finishedAt": iso(END - 3600)}}
RESTARTS = "kube_pod_container_status_restarts_total"


def life(namespace, name, throttled=None, start=START, end=END, cores=0.3, memory=60, **labels):
    labels = {"namespace": namespace, "pod": name, "container": "app", "id": str(start), **labels}
    return Life(labels, start, end, lambda _: cores, memory * MIB, throttled).series()


def freed(namespace, name, throttled, at=MIDDLE):
    yield from life(namespace, f"{name}-{OLD}-q9z4m", throttled, end=at)
    yield from life(namespace, f"{name}-{NEW}-x7k2p", start=at)


def counter(metric, namespace, name, *moments, start=START, end=END, **labels):
    times = range(start, end + 1, 60)
    labels = {"namespace": namespace, "pod": name, "container": "app", **labels}
    yield metric, labels, times, [sum(time >= each for each in moments) for time in times]


def series():
    for day in range(2):
        yield from life("idle", f"nightly-2900000{day}-x7k2p", 0.6, START + day * DAY, START + day * DAY + 1800)
        yield from life("idle", f"java-2900000{day}-x7k2p", 0.6, START + day * DAY, START + day * DAY + 1800)
        yield from life("cron", f"nightly-2900000{day}-x7k2p", 0.6, START + day * DAY, START + day * DAY + 7200)
    yield from freed("cron", "one", 0.5, END - 6 * 3600)
    for start in (START, MIDDLE, END - 4 * 3600):
        for number in range(25):
            name = f"shards-{start // 60}-{number}-x7k2p"
            yield from life("shards", name, start=start, end=start + 7200, cores=0.05 if number else 1.8)
    for suffix in ("bbbbb", "ccccc"):
        yield from life("canary", f"api-{NEW}-{suffix}", 0.6)
    yield from life("canary", f"api-{NEW}-22222", start=END - 6 * 3600)
    yield from life("young", f"worker-{NEW}-x7k2p", 0.005, end=JUST_NOW)
    yield from life("young", f"worker-{NEW}-x7k2p", 0.6, JUST_NOW + 60)
    yield from freed("by-hand", "one", 0)
    for number in range(3):
        yield from life("by-hand", f"hot{number}-{NEW}-x7k2p", 0.5)
        yield from life("no-metric", f"app{number}-{NEW}-x7k2p")
    yield from life("partial", f"app0-{NEW}-x7k2p", 0)
    yield from freed("killed", "api", 0.5)
    yield from life("killed", f"worker-{NEW}-x7k2p", 0.12, end=MIDDLE, cores=9)
    yield from life("killed", f"worker-{NEW}-x7k2p", 0.6, MIDDLE + 60, cores=9)
    yield from life("kube-system", "cni")
    yield from counter(RESTARTS, "kube-system", "cni", *(MIDDLE + hours * 3600 for hours in (1, 2, 3)))
    yield from freed("young", "api", 0.5, JUST_NOW)
    yield from counter(RESTARTS, "young", f"api-{OLD}-q9z4m", START + 3600, MIDDLE + 3600, end=JUST_NOW)
    yield from counter(RESTARTS, "young", f"api-{NEW}-x7k2p", END - 600, start=JUST_NOW)
    yield from life("resized", f"api-{OLD}-q9z4m", 0.5, end=MIDDLE)
    yield from life("resized", f"api-{NEW}-x7k2p", 0, MIDDLE + 60)
    yield from freed("edits", "done", 0.5)
    for number in range(25):
        yield from life("advice", f"agent-{number}", cores=0.05 if number else 1.8)
    yield from life("advice", "meshed", container="proxy")
    yield from counter("kube_pod_init_container_status_restarts_total", "advice", "meshed", MIDDLE, container="proxy")
    reason = "kube_pod_init_container_status_last_terminated_reason"
    yield from counter(reason, "advice", "meshed", MIDDLE, start=MIDDLE, container="proxy", reason="OOMKilled")
    for name in ("hidden", "plain", "obvious"):
        yield from life("advice", name, 0)
    yield from counter("jvm_memory_used_bytes", "advice", "hidden", START, container="")
    yield from counter("jvm_memory_used_bytes", "advice", "obvious", START)


def objects():
    def deployed(namespace, name, cpu="100m/500m", *, is_patched=False, suffix="x7k2p"):
        manifest = replica(name, cpu, suffix=suffix)
        manifest["metadata"]["namespace"] = namespace
        return patched(manifest, "mode: enforce") if is_patched else manifest

    for name in (
        "cron",
        "shards",
        "canary",
        "idle",
        "by-hand",
        "no-metric",
        "partial",
        "killed",
        "young",
        "resized",
        "edits",
        "advice",
    ):
        held = {"qosgate.io/held": '{"Deployment/held": "it was killed"}'} if name == "edits" else {}
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "annotations": held}}
    yield workload("CronJob", name="nightly", namespace="idle")
    yield workload("CronJob", container() | {"image": "tomcat:10"}, name="java", namespace="idle")
    yield from (workload("CronJob", name="nightly", namespace="cron"), deployed("cron", "one", "100m"))
    yield workload("CronJob", container(cpu="2"), name="shards", namespace="shards")
    yield from (deployed("canary", "api", suffix=each) for each in ("bbbbb", "ccccc"))
    yield from (deployed("canary", "api", is_patched=True, suffix="22222"), deployed("young", "worker"))
    yield deployed("by-hand", "one", "100m")
    for number in range(3):
        yield from (deployed("by-hand", f"hot{number}"), deployed("no-metric", f"app{number}"))
    yield from (deployed("partial", f"app{number}") for number in range(5))
    yield from (
        deployed(each, name, is_patched=True) for each, name in [("killed", "api"), ("young", "api"), ("edits", "done")]
    )
    yield from (deployed("killed", "worker"), deployed("resized", "api", "100m/4"), deployed("edits", "held"))
    yield from (deployed("edits", "free", suffix=each) for each in ("bbbbb", "ccccc", "ddddd"))
    yield deployed("edits", "scoped") | {"spec": deployed("edits", "scoped")["spec"] | {"activeDeadlineSeconds": 999}}
    yield quota("limits.cpu", namespace="edits", scopes=["Terminating"])
    yield pod(container(cpu=""), name="cni", namespace="kube-system", nodeName="node-0")
    for number in range(25):
        yield pod(
            container(cpu="2"),
            name=f"agent-{number}",
            namespace="advice",
            metadata=owned_by("apps/v1", "DaemonSet", "agent"),
        )
    yield pod(name="meshed", namespace="advice", initContainers=[container("proxy", "100m", restartPolicy="Always")])
    yield from (pod(name=name, namespace="advice") for name in ("hidden", "plain"))
    yield pod(container() | {"image": "tomcat:10"}, name="obvious", namespace="advice")


@pytest.fixture(scope="module")
def report(own_plane, need, tmp_path_factory):
    def report(*options, output="json"):
        command = [
            QOSGATE,
            "report",
            *options,
            f"-o{output}",
            "--fail-on=never",
            *common,
            f"--prometheus={prometheus.url}",
        ]
        text = subprocess.run(command, capture_output=True, text=True, check=True, cwd=directory).stdout
        if output != "json":
            return text
        found = json.loads(text)
        return found | {each["name"]: each["usage"][0] for each in found["workloads"]}

    for manifest in objects():
        stored = own_plane.create(manifest)
        if manifest["metadata"].get("namespace") in ("killed", "canary") and "volumes" in manifest.get("spec", ()):
            own_plane.patch(stored, {"status": {"containerStatuses": [{"name": "app", "lastState": KILLED}]}}, "status")
    need("promtool")
    backfill(directory := tmp_path_factory.mktemp("prometheus"), series())
    (directory / "enforce.yaml").write_text("mode: enforce")
    common = ["--kubeconfig", own_plane.kubeconfig(), f"--until={iso(END)}", "--window=2d"]
    with Prometheus(directory, []) as prometheus:
        yield report


@pytest.mark.parametrize("split", [[], [f"--compare-to={iso(END - 3600)}"]])
def test_a_cron_job_that_has_never_run_without_its_limit_has_gained_nothing(report, split):
    result = report("-nidle", "--policy=enforce.yaml", *split)
    assert (result["rollout"] or {"better": []})["better"] == []
    assert "not at all now" not in report("-nidle", "--policy=enforce.yaml", *split, output="html")
    assert split or (result["nightly"]["severity"], result["nightly"]["limitFate"]) == ("severe", "would be removed")
    assert split or (result["java"]["cpuLimit"], result["java"]["limitFate"]) == (0.5, "would be raised")


def test_a_job_that_has_not_run_since_a_neighbour_was_freed_still_suffers_and_has_gained_nothing(report):
    result = report("-ncron")
    assert result["today"]["severe"] == 1
    assert result["rollout"]["severe"] == {"before": 1, "after": 0, "verdict": "better", "unmeasured": 1}


def test_the_one_freed_pod_that_is_killed_is_worse_and_its_siblings_limit_is_not_blamed(report):
    result = report("-ncanary")
    [worse] = result["rollout"]["worse"]
    assert worse["message"].startswith("OOM kills rose from no known one")
    assert (result["rollout"]["limits"]["before"], result["rollout"]["limits"]["after"]) == (3, 2)
    assert result["api"]["warnings"] == ["It was OOM-killed only in pods that have lost their CPU limit."]


def test_one_limit_removed_by_hand_leaves_the_proposal_first(report):
    summary = report("-nby-hand", output="text").split("\n\n")[1]
    assert summary.startswith(
        "3 containers are severely throttled by a CPU limit, and the plan would relieve 3.\n3 of 3 CPU"
    )
    assert "History shows that 1 limit went or rose" in summary
    page = report("-nby-hand", output="html")
    assert page.index("What the limits do today") < page.index("Before and after") < page.index("Who suffers most")


def test_missing_data_is_never_a_zero(report):
    without_metric = report("-nno-metric", f"--compare-to={iso(MIDDLE)}")["rollout"]
    assert [without_metric[key] for key in ("severe", "restarts", "oomKills", "oomKillsPerDay")] == [None] * 4
    assert "0 -> 0" not in report("-nno-metric", f"--compare-to={iso(MIDDLE)}", output="text")
    assert "0 containers are severely throttled by a CPU limit (no data on 4 containers)" in report(
        "-npartial", output="text"
    )


def test_a_kill_that_only_the_pod_knows_of_is_counted_and_comes_first_among_what_got_worse(report):
    rollout = report("-A")["rollout"]
    worse = [(each["container"], each["message"].split()[0]) for each in rollout["worse"]]
    assert worse == [
        ("canary/api: app", "OOM"),
        ("killed/api: app", "OOM"),
        ("kube-system/cni: app", "Restarts"),
        ("killed/worker: app", "Throttling"),
    ]
    assert "from 12.0% to 60.0%" in rollout["worse"][3]["message"]
    assert report("-nkilled")["rollout"]["oomKills"] is None  # Nothing has counted those before.


def test_one_restart_in_half_an_hour_is_not_24_a_day(report):
    rollout = report("-nyoung")["rollout"]
    assert (rollout["restartsPerDay"], rollout["worse"]) == (None, [])
    assert rollout["severe"]["unmeasured"] == 1  # Its neighbour, of which half an hour cannot be told from the rest.
    assert re.search(r"\n2 -> 1 restarts.*, in 2 days before and \d\d minutes since", report("-nyoung", output="text"))


def test_under_compare_to_better_has_its_rows_and_the_chart_its_before(report):
    options = "-nresized", f"--compare-to={iso(MIDDLE + 120)}"
    rollout = report(*options)["rollout"]
    assert (rollout["severe"]["verdict"], rollout["better"]) == ("better", ["resized/api: app"])
    assert 'aria-label="From 1 containers to 0"' in report(*options, output="html")


def test_limits_are_counted_as_scan_counts_them_and_an_edit_only_for_what_it_frees(report):
    result = report("-nedits")
    [totals], today = result["namespaces"], result["today"]
    assert (today["limits"], today["canGo"]) == (
        totals["limitsRemoved"] + totals["limitsKept"],
        totals["limitsRemoved"],
    )
    assert (today["limits"], today["canGo"], today["moreAfterEdits"]) == (5, 3, 1)
    assert (result["rollout"]["limits"]["before"], result["rollout"]["limits"]["after"]) == (6, 5)


@pytest.mark.parametrize("output", ["text", "html"])
def test_a_manager_is_told_the_plan_what_was_rolled_back_and_what_was_assumed(report, output):
    text = report("-nedits", output=output)
    for words in (
        "The plan is to let qosgate remove",
        "Deployment/held in edits was rolled back",
        "assumed to run cgroup v2",
    ):
        assert words in text


def test_no_suggestion_starves_the_one_busy_pod_or_a_sidecar_that_was_killed(report):
    result = report("-nadvice")
    assert result["agent"]["recommendedCpu"] == pytest.approx(1.8 * 1.2)
    assert report("-nshards")["shards"]["recommendedCpu"] == pytest.approx(1.8 * 1.2)
    assert (result["meshed"]["container"], result["meshed"]["oomKilled"], result["meshed"]["recommendedMemory"]) == (
        "proxy",
        True,
        None,
    )


def test_the_printed_line_names_a_jvm_that_only_its_metrics_give_away(report, tmp_path):
    result = report("-nadvice")
    assert [name for name in ("hidden", "plain", "obvious") if result[name]["jvmPolicyLine"]] == ["hidden"]
    [line] = [each for each in report("-nadvice", output="text").splitlines() if "runtime: jvm" in each]
    (tmp_path / "policy.yaml").write_text(f"rules:\n runtimes:\n  images:\n{line}\n")
    named = report("-nadvice", f"--policy={tmp_path}/policy.yaml")["hidden"]
    assert (result["hidden"]["limitFate"], named["limitFate"], named["jvmPolicyLine"]) == (
        "would be removed",
        "would be raised",
        None,
    )
