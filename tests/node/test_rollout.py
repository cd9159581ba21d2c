"""qosgate rollout on a real kubelet, held to the quotas in the kernel."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from testbed.processes import eventually
from testbed.webhook import QOSGATE
from tests.builders import CFS_QUOTA, ROOT, container, workload

SLEEP = "trap exit TERM; sleep 600 & wait"
# It can tell that it is patched only by the mount.
FRAGILE = f"if grep -q {CFS_QUOTA} /proc/mounts; then %s; fi; {SLEEP}"


def program(script):
    return container(cpu="10m/370m", memory="16Mi/32Mi", image="localhost/box:test", command=["sh", "-c", script])


def limited_containers(millicores=370):
    """As the kernel has them. Each pod's own cgroup, one level up, has the quota too."""
    files = Path("/sys/fs/cgroup/cpu/pods").glob("*/burstable/pod*/*/cpu.cfs_quota_us")
    return sum(each.read_text() == f"{millicores}00\n" for each in files)


def rollout(verb, namespace, status=0):
    options = [] if verb == "status" else ["--yes", "--at-once=2", "--healthy-for=3", "--timeout=90"]
    done = subprocess.run(
        [QOSGATE, "rollout", verb, "-n", namespace, *options], capture_output=True, text=True, timeout=300
    )
    print(done.stdout, file=sys.stderr)
    assert done.returncode == status, done.stderr
    return done.stdout


@pytest.fixture(scope="module", autouse=True)
def installed(node, rollout_values):
    node.install(rollout_values)
    eventually(lambda: node.admit("enforced") == "patched", 90)
    yield
    node.helm("uninstall", "qosgate", "--wait")


def deploy(node, namespace, *workloads):
    """A StatefulSet has two pods, or its restart would be a downtime."""
    node.create_namespace(namespace)
    for kind, name, script in workloads:
        manifest = workload(kind, program(script), name=name, namespace=namespace)
        manifest["spec"] |= {"replicas": 2} if kind == "StatefulSet" else {}
        node.kubectl("create -f-", manifest)
    for kind, name, _ in workloads:
        node.kubectl(f"rollout status -n {namespace} {kind}/{name}")


def remove(node, namespace):
    node.kubectl(f"delete namespace {namespace}")
    eventually(lambda: limited_containers() == 0, 60)


def test_start_frees_a_namespace_and_undo_restores_every_quota_with_no_new_pod(node):
    deploy(node, "calm", *((kind, kind.lower(), SLEEP) for kind in ("Deployment", "StatefulSet", "DaemonSet")))
    assert limited_containers() == 4
    # On one node, the DaemonSet's pod is its last.
    assert "3 of its 4 CPU limits are gone and 1 raised" in rollout("start", "calm")
    eventually(lambda: (limited_containers(), limited_containers(990)) == (0, 1), 60)
    assert "ResourcesChanged" in node.kubectl("describe -n calm pod/statefulset-0")
    pods = node.kubectl("get pods -n calm -ojsonpath={..metadata.uid}{..restartCount}")
    rollout("undo", "calm")
    assert (limited_containers(), node.kubectl("get pods -n calm -ojsonpath={..metadata.uid}{..restartCount}")) == (
        4,
        pods,
    )
    remove(node, "calm")


@pytest.mark.parametrize(
    ("kind", "failure", "words"),
    [("StatefulSet", "exit 7", "exit code 7"), ("Deployment", "exec tail /dev/zero", "lack of memory")],
)
def test_a_rollout_puts_back_a_workload_that_fails_and_stops(node, kind, failure, words):
    namespace = kind.lower()
    deploy(node, namespace, (kind, "fragile", FRAGILE % failure))
    pods = limited_containers()
    text = rollout("start", namespace, 1)
    assert (words in text, "has its limits again, and is healthy" in text) == (True, True)
    eventually(lambda: limited_containers() == pods, 60)
    assert f"held        {namespace} {kind}/fragile" in rollout("status", namespace)
    remove(node, namespace)


def test_a_put_back_also_takes_off_a_memory_limit_that_was_added(node, rollout_values, tmp_path):
    policy = yaml.safe_load((ROOT / "examples/rollout.yaml").read_text())
    policy["rules"] = {"runtimes": {"cgroup": "v1"}, "memoryLimit": {"missing": "fromRequest"}}
    (tmp_path / "policy.yaml").write_text(yaml.safe_dump(policy))
    node.install(rollout_values, f"--set-file=policyFile={tmp_path}/policy.yaml")
    node.create_namespace("hungry")
    hungry = program(f"head -c 64M /dev/zero | tail >/dev/null || exit; {SLEEP}")
    del hungry["resources"]["limits"]["memory"]
    node.kubectl("create -f-", workload("Deployment", hungry, namespace="hungry"))
    node.kubectl("rollout status -n hungry deployment/api")
    text = rollout("start", "hungry", 1)
    assert "has its limits again, and is healthy" in text
    assert '"memory":"16Mi"}' not in node.kubectl("get pods -n hungry -ojsonpath={..spec..limits}")
    remove(node, "hungry")
