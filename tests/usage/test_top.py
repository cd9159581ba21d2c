"""`top`, and `report` and `plan` with no Prometheus, on a real API server with stand-in kubelets."""

import csv
import json
import os
import re
import shlex
import time
from dataclasses import replace

import pytest
import yaml

from testbed.kubelets import Cgroup, stand_in_kubelets
from testbed.processes import eventually
from tests.builders import container, owned_by, patched, pod, quota, workload

HOUR = 36_000  # In periods.
GUARANTEED = container(cpu="500m/500m", memory="1Gi/1Gi")
# By namespace and name: the container, and for each pod its node, its cores and its throttled share.
WORKLOADS = {
    ("shop", "api"): (container(), [("a", 0.4, 0.6), ("b", 0.2, 0.2)]),
    ("shop", "calm"): (container(), [("a", 0.01, 0)]),
    ("shop", "db"): (GUARANTEED, [("a", 0.45, 0.3)]),
    ("shop", "db-replica"): (GUARANTEED, [("a", 0.1, 0)]),
    ("shop", "free"): (container(cpu="100m"), [("b", 1.5, 0.9)]),
    ("shop", "freed"): (container(), [("b", 0.8, None)]),
    ("shop", "half-seen"): (container(), [("a", 0.1, 0.05), ("down", 0.1, 0.9)]),
    ("shop", "unseen"): (container(), [("down", 0.1, 0.9)]),
    ("shop", "windows"): (container(), [("windows", 0.1, 0.9)]),
    ("shop", "virtual"): (container(), [("virtual", 0.1, 0.9)]),
    ("audit", "log"): (container(), [("c", 0.05, 0.02)]),
    ("billing", "invoices"): (container(), [("c", 0.5, 0.8)]),
    ("kube-system", "cni"): (container(cpu=""), [("a", 0.02, None), ("c", 0.03, None)]),
}


@pytest.fixture(scope="module")
def kubelets(own_plane):
    for name in ("shop", "billing", "audit"):
        own_plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    for name in ("a", "b", "c", "down", "windows", "virtual"):
        labels = {"type": "virtual-kubelet"} if name == "virtual" else {"karpenter.sh/nodepool": "general"}
        system = {"operatingSystem": "windows" if name == "windows" else "linux"}
        status = {"allocatable": {"cpu": "4"}, "nodeInfo": system}
        spec = {"taints": [{"key": name, "effect": "NoSchedule"}]} if name in ("virtual", "windows") else {}
        manifest = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status}
        own_plane.patch(own_plane.create(manifest), {"spec": {"taints": None} | spec}).raise_for_status()
    with stand_in_kubelets(own_plane) as stand_in:
        for (namespace, name), (sized, pods) in WORKLOADS.items():
            manifest = workload("StatefulSet", sized, name=name, namespace=namespace)
            labels = manifest["spec"]["template"]["metadata"]["labels"]
            if name == "db-replica":  # Its pods have all of db's labels too.
                labels |= {"app": "db", "role": "replica"}
            own_plane.create(manifest)
            for number, (node, cores, throttled) in enumerate(pods):
                metadata = owned_by("apps/v1", "StatefulSet", name, labels=labels)
                running = pod(sized, name=f"{name}-{number}", namespace=namespace, metadata=metadata, nodeName=node)
                own_plane.create(patched(running, "mode: enforce") if name == "freed" else running)
                earlier = 3 * HOUR if name == "api" else 0
                cgroup = Cgroup(namespace, f"{name}-{number}", "app", cores, throttled, earlier_periods=earlier)
                stand_in.cgroups[node].append(cgroup)
        for namespace in ("audit", "billing"):
            own_plane.create(quota("limits.cpu", namespace=namespace))
        yield stand_in


@pytest.fixture
def run(qosgate, kubelets):
    def is_down(node, _):
        return (503, b"error trying to reach service") if node == "down" else None

    def run(*arguments, status=0, **options):
        done = qosgate(*arguments, "--kubeconfig", kubelets.kubeconfig, **options)
        assert done.returncode == status, done.stderr
        return done.stdout if status == 0 else done.stderr

    cgroups, kubelets.before_answer = {node: list(each) for node, each in kubelets.cgroups.items()}, is_down
    kubelets.asked.clear()
    yield run
    kubelets.cgroups.update(cgroups)


def top(run, *options):
    result = json.loads(run("top", "--seconds=1", "-ojson", *options))
    return result | {"by": {each["workload"].partition("/")[2]: each for each in result["containers"]}}


def test_containers_come_worst_first_and_no_data_is_never_0(run):
    result = top(run, "-A")
    shares = {name: each["throttled"] and round(each["throttled"], 2) for name, each in result["by"].items()}
    assert list(shares.items())[:5] == [
        ("invoices", 0.8),
        ("api", 0.4),
        ("db", 0.3),
        ("half-seen", 0.05),
        ("log", 0.02),
    ]
    assert [shares[each] for each in ("calm", "unseen", "windows", "virtual", "free", "freed")] == [0, *[None] * 5]
    assert (result["source"], result["limited"], result["throttled"], result["severe"]) == ("kubelets", 10, 5, 3)
    api, half_seen = result["by"]["api"], result["by"]["half-seen"]
    assert (api["throttledSinceStart"], api["cpu"]) == pytest.approx((0.1, 0.4), abs=0.01)
    assert (api["workload"], api["worstPod"], api["cpuRequest"], api["cpuLimit"]) == (
        "StatefulSet/api",
        "api-0",
        0.25,
        0.5,
    )
    assert (half_seen["pods"], half_seen["measuredPods"], result["by"]["unseen"]["cpu"]) == (2, 1, None)
    assert [each["name"] for each in result["silentNodes"]] == ["down", "virtual", "windows"]
    fates = [result["by"][each]["limitFate"] for each in ("api", "db", "invoices", "freed", "free")]
    assert fates == ["would be removed", "kept: guaranteed", "kept: quota", "limit removed", "no limit"]
    assert [name for name, each in result["by"].items() if each["outgrown"]] == ["freed"]


def test_one_namespace_asks_only_its_nodes_but_knows_their_other_pods(run, kubelets):
    result = top(run, "-n", "billing")
    assert [node for _, node in kubelets.asked] == ["c", "c"]
    assert list(result["by"]) == ["invoices"]
    assert [(each["namespace"], each["cpuRequest"]) for each in result["exposed"]] == [("kube-system", None)]
    [pool] = result["pools"]
    assert (pool["nodes"], pool["allocatable"], pool["requested"], round(pool["used"], 2)) == (1, 4, 0.5, 0.58)


@pytest.mark.parametrize("width", [80, 120])
def test_the_text_leads_with_the_result_fits_the_terminal_and_ends_with_a_command_that_works(run, qosgate, width):
    text = run("top", "-A", "--seconds=1", env=os.environ | {"COLUMNS": str(width)})
    words, (*lines, command) = " ".join(text.split()), text.splitlines()
    assert words.startswith(
        "Of 7 containers with a CPU limit, 5 are throttled now, 3 severely. The worst is frozen in 80"
    )
    assert "There is no data on 3 more." in words
    assert "no data from node down: the kubelet could not be read, and the API server answered 503." in words
    assert "node windows: Windows counts no throttling." in words
    assert re.search(r"shop/api 40.0% 10.0% 400m 250m 500m remove shop/db 30.0% .* keep: guaranteed", words)
    assert re.search(r"shop/unseen no data no data no data 250m 500m", words)
    assert re.search(r"TEMPLATE'S LIMIT shop/freed 800m 500m", words)
    assert re.search(r"general 3 of 5 12 .* 6[23]% on b", words)
    assert re.search(r"kube-system/cni 30m none shop/free 1500m 100m shop/freed 800m 250m", words)
    assert max(len(each) for each in lines if not each.startswith("  - {")) <= width
    assert qosgate(*shlex.split(command)[1:]).stdout.startswith("Of 13 CPU limits")


def test_the_printed_override_frees_the_throttled_guaranteed_workload_and_no_other(run, tmp_path):
    printed = [each for each in run("top", "-nshop", "--seconds=1").splitlines() if each.startswith("  - {")]
    (tmp_path / "policy.yaml").write_text("\n".join(["overrides:", *printed]))
    assert len(yaml.safe_load("\n".join(printed))) == 1
    by = top(run, "-nshop", "--policy=policy.yaml")["by"]
    assert (by["db"]["fate"], by["db-replica"]["fate"]) == ("removed", "kept")


def test_pods_that_restart_come_and_go_between_the_readings(run, kubelets):
    def change(node, _):
        if [each for _, each in kubelets.asked].count(node) == 2 and node == "a":
            api, calm, _, *rest = kubelets.cgroups["a"]
            just_now = {"started": time.time() - 0.5, "earlier_periods": 0}
            newcomer = replace(api, pod="db-replica-7", throttled=1, **just_now)
            kubelets.cgroups["a"] = [api, replace(calm, throttled=0.5, cores=0.3, **just_now), newcomer, *rest]

    kubelets.before_answer = change
    by = top(run, "-nshop")["by"]
    assert (by["calm"]["throttled"], by["calm"]["cpu"]) == pytest.approx((0.5, 0.3), abs=0.02)
    assert (by["db"]["throttled"], by["db"]["cpu"]) == (None, None)
    assert by["db-replica"]["throttled"] > 0


def test_counters_that_were_not_refreshed_are_no_data_and_the_text_says_what_to_do(run, kubelets):
    kubelets.cgroups["c"] = [replace(each, read_at=time.time()) for each in kubelets.cgroups["c"]]
    text = run("top", "-nbilling", "--seconds=1")
    assert text.startswith("There is no data yet on the 1 container with a CPU limit.")
    assert "did not refresh the counters of 1 container. Pass a longer --seconds." in text
    assert re.search(r"invoices +no data +80.0%", text)


@pytest.mark.parametrize("page", [b"<html>Log in</html>", b'container_cpu_usage_seconds_total{container="app" 1 2 3\n'])
def test_a_page_that_is_not_one_of_metrics_names_its_node(run, kubelets, page):
    kubelets.before_answer = lambda node, _: (200, page) if node == "c" else None
    result = top(run, "-A")
    assert "c" in [each["name"] for each in result["silentNodes"]]
    assert result["by"]["invoices"]["throttled"] is None


def test_a_user_who_may_not_proxy_to_nodes_is_told_the_permission(qosgate, own_plane, kubelets):
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}]
    rules += [{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get"]}]
    common = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "lister"}}
    own_plane.create(common | {"kind": "ClusterRole", "rules": rules})
    subjects, role = [{"kind": "User", "name": "stranger"}], {"kind": "ClusterRole", "name": "lister"}
    own_plane.create(common | {"kind": "ClusterRoleBinding", "subjects": subjects, "roleRef": role})
    with own_plane.client("stranger") as stranger:
        eventually(lambda: stranger.get("/api/v1/pods").is_success)
    as_stranger = "-nshop", "--kubeconfig", own_plane.kubeconfig("stranger")
    done = qosgate("top", *as_stranger)
    assert (done.returncode, done.stdout) == (2, "")
    assert "takes the RBAC permission to get nodes/proxy, which you lack, and no Prometheus was found." in done.stderr
    for command in (["plan"], ["report", "--fail-on=never"]):
        done = qosgate(*command, *as_stranger)
        assert (done.returncode, "get nodes/proxy" in done.stderr) == (0, True)


def test_csv_has_the_same_rows_and_top_cuts_them(run):
    rows = list(csv.DictReader(run("top", "-A", "--seconds=1", "-ocsv", "--top=2").splitlines()))
    assert [(each["workload"], each["severity"]) for each in rows] == [
        ("StatefulSet/invoices", "severe"),
        ("StatefulSet/api", "severe"),
    ]


def test_a_report_with_no_prometheus_has_the_before_page_and_suggests_no_size(run, kubelets):
    options = "report", "-A", "--seconds=1", "--min-history=1s", "--fail-on=never"
    result = json.loads(run(*options, "-ojson"))
    usage = {each["name"]: each["usage"][0] for each in result["workloads"]}
    assert (result["source"], result["rollout"], usage["unseen"]["throttleRatio"]) == ("kubelets", None, None)
    assert (usage["api"]["throttleRatio"], usage["api"]["cpuMean"]) == pytest.approx((0.4, 0.3), abs=0.02)
    assert {each["recommendedCpu"] or each["recommendedMemory"] for each in usage.values()} == {None}
    page = run(*options, "-ohtml")
    for words in ("read for only 1 second,", "Who suffers most", "3 containers</b> are severely", "from node down"):
        assert words in page
    kubelets.asked.clear()
    for without in ("--prometheus=none", "--until=1d"):
        assert json.loads(run(*options, without, "-ojson"))["window"] is None
    assert not kubelets.asked


def test_the_plan_puts_first_what_ends_the_most_throttling_and_does_not_wait(run, kubelets):
    plans = json.loads(run("plan", "-A", "-ojson"))["namespaces"]
    reliefs = [(each["name"], each["relievedNow"], each["relievedAfterEdits"]) for each in plans]
    assert reliefs == [("billing", 0, 1), ("shop", 2, 2), ("audit", 0, 1)]
    assert sorted(node for _, node in kubelets.asked) == ["a", "b", "c", "down"]
    text = run("plan", "-A")
    assert "Of 5 throttled containers, 2 can be relieved as things are, and 4 after the edits." in text
    assert '"removeFractional". That relieves 1 throttled container.' in text
