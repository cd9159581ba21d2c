"""The commands against a real API server."""

import json
import os
import subprocess

import pytest

from qosgate.client.access import Access
from qosgate.commands.inputs import Inputs
from testbed.control_plane import path_of
from testbed.processes import eventually
from testbed.webhook import BYPASS_LABEL, QOSGATE
from tests.builders import (
    ENFORCE,
    NEEDS_LIMITS,
    admission_policy,
    container,
    limit_range,
    owned_by,
    pod,
    quota,
    workload,
)


@pytest.fixture
def shop(plane, webhook, namespace):
    """Two unpatched pods and a patched one of one Deployment, a Guaranteed one, a CronJob's, and two that are over."""

    def create(name, *containers, **metadata):
        return plane.create(pod(*containers, name=name, namespace=namespace, metadata=metadata))

    of_api = owned_by("apps/v1", "ReplicaSet", "api-5d8f", labels={"pod-template-hash": "5d8f"})
    job = workload("Job", name="nightly-29", namespace=namespace)
    job["metadata"] |= owned_by("batch/v1", "CronJob", "nightly")
    webhook.set_policy("")
    plane.create(job)
    create("api-1", container(), container("injected"), **of_api)
    create("api-2", **of_api)
    create("db-0", container(cpu="/500m", memory="/1Gi"), **owned_by("apps/v1", "StatefulSet", "db"))
    create("nightly-29-x", container(cpu="1"), **owned_by("batch/v1", "Job", "nightly-29"))
    plane.patch(create("done"), {"status": {"phase": "Succeeded"}}, "status").raise_for_status()
    plane.delete(create("api-0", **of_api, finalizers=["example.com/hold"]))
    webhook.set_policy(ENFORCE)
    create("api-3", **of_api)
    return ["--kubeconfig", plane.kubeconfig(), "-n", namespace, "--policy-configmap=qosgate/policy"]


def test_scan_judges_each_workload_and_totals_its_namespace(qosgate, shop, namespace):
    run = qosgate("scan", *shop, "-ojson")
    result = json.loads(run.stdout)
    rows = [
        (each["kind"], each["name"], each["pods"], each["patchedPods"], each["unpatchedPods"])
        for each in result["workloads"]
    ]
    assert rows == [("CronJob", "nightly", 1, 0, 0), ("Deployment", "api", 3, 1, 2), ("StatefulSet", "db", 1, 0, 0)]
    assert "injected" in {each["container"] for each in result["workloads"][1]["findings"]}
    [totals] = result["namespaces"]
    assert (totals["qosBefore"], totals["limitsRemoved"], totals["ready"]) == (
        {"Burstable": 4, "Guaranteed": 1},
        3,
        True,
    )
    assert {"change": 'set rules.cpuLimit.guaranteed to "removeFractional"', "limits": 1} in result["releases"]
    assert run.returncode == 1
    assert qosgate("scan", *shop).stdout.count(f"qosgate rollout start -n {namespace} ") == 1


def test_a_quota_blocks_the_namespace_and_what_it_holds_with_others_is_promised_together(
    qosgate, plane, shop, namespace
):
    # Two pods have no limit, and request 1 and 250m.
    plane.create(quota(namespace=namespace) | {"spec": {"hard": {"limits.cpu": "8"}}})
    result = json.loads(qosgate("scan", *shop, "-ojson").stdout)
    assert result["namespaces"][0]["blockedBy"] == {"ResourceQuota": 2}
    edit = f"remove limits.cpu from ResourceQuota {namespace}/budget, and count requests.cpu up to 9250m instead"
    edit += " (the 8 of limits.cpu, and 1250m that running pods request with no limit)"
    setting = 'set rules.cpuLimit.guaranteed to "removeFractional"'
    assert result["releases"] == [{"change": edit, "limits": 4}, {"change": f"{edit} and {setting}", "limits": 1}]
    manifest = json.dumps(pod(namespace=None))
    assert qosgate("fix", "-", *shop, stdin=manifest).stdout == manifest


def test_against_shows_exactly_who_is_affected(qosgate, shop, tmp_path):
    def affected(policy):
        (tmp_path / "other").write_text(policy)
        workloads = json.loads(qosgate("scan", *shop, "--against=other", "-ojson").stdout)["workloads"]
        return [each["name"] for each in workloads if each["difference"]]

    assert affected(ENFORCE) == []
    assert affected(ENFORCE + "rules: {cpuLimit: {guaranteed: remove}}") == ["db"]
    assert affected(ENFORCE + "rules: {runtimes: {minimum: 4}}") == ["api"]
    assert "affects 1 of 3 workloads" in qosgate("scan", *shop, "--against=other").stdout


@pytest.mark.usefixtures("with_admission_policies")
def test_a_dry_run_finds_a_policy_that_demands_limits(qosgate, plane, webhook, shop, namespace):
    webhook.set_policy("")
    assert "dry run" not in qosgate("scan", *shop, "--dry-run").stdout
    for each in admission_policy(namespace, NEEDS_LIMITS, "limits are a must"):
        plane.create(each)
    probe = pod(container(cpu="1"), namespace=namespace, metadata={"labels": {BYPASS_LABEL: "yes"}})
    eventually(lambda: not plane.submit(probe, dry_run=True).is_success)

    full = quota("pods", namespace=namespace)
    full["spec"]["hard"]["pods"] = "0"  # So that the unpatched pod is refused too, but for another reason.
    plane.create(full)
    before = plane.get(f"/api/v1/namespaces/{namespace}/pods")["items"]
    output = qosgate("scan", *shop, "--dry-run").stdout
    assert ("limits are a must" in output, "blocked by another admission policy" in output) == (True, True)
    assert plane.get(f"/api/v1/namespaces/{namespace}/pods")["items"] == before


def test_explain_reads_a_running_pod_or_else_the_template(qosgate, plane, shop, namespace):
    assert 'to "removeFractional"' in qosgate("explain", "sts/db", *shop).stdout
    assert "CPU limit of 500m removed" in qosgate("explain", "pod", "api-3", *shop).stdout
    plane.create(workload("Deployment", name="idle", namespace=namespace))
    assert "CPU limit of 500m removed" in qosgate("explain", "deployments.apps/idle", *shop).stdout
    assert qosgate("explain", "deploy/nothing", *shop).returncode == 2


def test_as_a_kubectl_plugin_with_kubectls_habits(plane, shop, namespace, need, tmp_path):
    config = json.loads(plane.kubeconfig().read_text())
    config["contexts"].append({"name": "shop", "context": {"cluster": "test", "user": "admin", "namespace": namespace}})
    (tmp_path / "config").write_text(json.dumps(config))
    environment = {"PATH": str(QOSGATE.parent), "KUBECONFIG": f"{tmp_path}/absent{os.pathsep}{tmp_path}/config"}
    command = [need("kubectl"), "qosgate", "scan", "--context=shop"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert f"kubectl --context=shop -n {namespace} rollout restart deployment/api" in run.stdout, run.stderr


def test_a_refusal_names_the_permission(qosgate, plane):
    run = qosgate("scan", "-A", "--kubeconfig", plane.kubeconfig("stranger"))
    assert (run.returncode, "RBAC permission to list namespaces" in run.stderr) == (2, True)


@pytest.mark.parametrize("how", ["apply", "apply --server-side --force-conflicts", "replace"])
def test_the_edit_of_a_quota_that_was_never_applied_works_or_is_refused(qosgate, plane, shop, namespace, how):
    budget = plane.create(quota(namespace=namespace) | {"spec": {"hard": {"limits.cpu": "8", "pods": "9"}}})
    run = plane.kubectl(*how.split(), "-f-", stdin=qosgate("plan", *shop, "-oyaml").stdout)
    edited = {"pods": "9", "requests.cpu": "9250m"}
    assert plane.get(path_of(budget, named=True))["spec"]["hard"] == (
        edited if how == "apply" else budget["spec"]["hard"]
    )
    assert ("leave out both null keys" in run.stderr) == (how != "apply")


def test_plan_loosens_nothing_for_no_gain_and_a_pod_minimum_only_where_it_holds(qosgate, plane, webhook, namespace):
    def edits():
        options = "--kubeconfig", plane.kubeconfig(), "-n", namespace, "--policy-configmap=qosgate/policy"
        [plan] = json.loads(qosgate("plan", *options, "-ojson").stdout)["namespaces"]
        return [step for each in plan["edits"] for step in each["steps"]], plan["freeAfterEdits"]

    plane.create(limit_range("Pod", namespace=namespace, min={"cpu": "200m"}, max={"cpu": "9"}))
    plane.create(workload("Deployment", namespace=namespace))
    webhook.set_policy("rules: {cpuLimit: {action: require}}")
    assert edits() == ([], 0)
    webhook.set_policy("")
    assert edits() == (["remove max.cpu"], 1)
    plane.create(workload("Deployment", container(), container("idle", "0/100m"), name="b", namespace=namespace))
    assert edits() == (["remove max.cpu and min.cpu"], 2)


def test_a_commands_result_is_never_spelled_out(plane):
    class Large:
        def __repr__(self):
            spelled.append(self)
            return ""

    async def work(_):
        return Large()

    spelled = []
    assert (type(Inputs(access=Access(str(plane.kubeconfig()))).in_cluster(work)), spelled) == (Large, [])
