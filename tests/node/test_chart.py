"""The chart on a real kubelet."""

import base64
import re
import threading
import time
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from qosgate.tls.issuing import issue
from testbed.processes import eventually
from tests.builders import ROOT, pod

FAIL_CLOSED = "--set=webhook.failurePolicy=Fail,webhook.mutationFailurePolicy=Fail"
EVERYTHING = (
    "all,secrets,configmaps,serviceaccounts,pdb,roles,rolebindings,clusterroles,clusterrolebindings,"
    "mutatingwebhookconfigurations,validatingwebhookconfigurations"
)


@pytest.fixture
def enforcing(node, rollout_values):
    def install(*options):
        node.install(rollout_values, *options)
        eventually(lambda: node.admit("enforced") == "patched", 60)

    return install


def replicas(node):
    return node.get("pods -n qosgate -l app.kubernetes.io/component=webhook")["items"]


def secret(node):
    return node.get("secret -n qosgate qosgate-tls")["data"]


def bundles(node):
    configurations = node.get("mutatingwebhookconfigurations,validatingwebhookconfigurations")["items"]
    return {hook["clientConfig"].get("caBundle") for each in configurations for hook in each["webhooks"]}


def expiries(node):
    """Of the certificate that each replica has loaded."""
    path = "/api/v1/namespaces/qosgate/pods/{}:8080/proxy/metrics"
    texts = [node.http.get(path.format(each["metadata"]["name"])).text for each in replicas(node)]
    return {line for text in texts for line in text.splitlines() if line.startswith("qosgate_certificate_expiry")}


@contextmanager
def pods_created_without_pause(node):
    outcomes, stop = Counter(), threading.Event()

    def create():
        deadline = time.monotonic() + 240
        while not stop.is_set() and time.monotonic() < deadline:
            outcomes[node.admit("enforced")] += 1

    threads = [threading.Thread(target=create) for _ in range(2)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    print(dict(outcomes))
    assert outcomes.keys() == {"patched"}
    assert outcomes["patched"] > 100


def wait_for_new_replicas(node, old):
    names = {each["metadata"]["name"] for each in old}
    node.kubectl("rollout status -n qosgate deployment/qosgate")
    eventually(lambda: not names & {each["metadata"]["name"] for each in replicas(node)}, 90)


def test_with_no_values_two_replicas_agree_on_one_ca(node):
    node.install()
    assert [each["status"]["containerStatuses"][0]["restartCount"] for each in replicas(node)] == [0, 0]
    assert bundles(node) == {secret(node)["ca.crt"]}
    assert base64.b64decode(secret(node)["ca.crt"]).count(b"BEGIN") == 1
    logs = node.kubectl("logs -n qosgate -l app.kubernetes.io/component=webhook --tail=-1")
    assert (logs.count("TLS Secret advanced"), logs.count("certificate loaded")) == (1, 2)
    assert "RBAC" not in logs
    assert "Succeeded" in node.helm("test", "qosgate")
    assert node.admit("enforced") == "unpatched"


def test_the_image_runs_the_python_that_its_dockerfile_names(node):
    [named] = re.findall(r"python:([0-9.]+)", (ROOT / "Dockerfile").read_text())
    assert node.kubectl("exec -n qosgate deployment/qosgate -- python --version").startswith(f"Python {named}.")


def test_the_same_program_is_throttled_only_where_it_is_audited(node, enforcing):
    def cgroup(namespace, file):
        return node.kubectl(f"exec -n {namespace} web -- cat /sys/fs/cgroup/{file}").split()

    def count(namespace, name):
        stat = cgroup(namespace, "cpu/cpu.stat")
        return int(stat[stat.index(name) + 1])

    enforcing()
    for namespace in ("audited", "enforced"):
        node.kubectl("create -f-", pod(node.bursty(), namespace=namespace, terminationGracePeriodSeconds=0))
        node.kubectl(f"wait -n {namespace} pod/web --for=condition=Ready --timeout=90s")
    eventually(lambda: count("audited", "nr_throttled") > 10, 60)
    files = ("cpu/cpu.cfs_quota_us", "cpu/cpu.shares", "memory/memory.limit_in_bytes")
    assert (count("enforced", "nr_periods"), count("enforced", "nr_throttled")) == (0, 0)
    for namespace in ("audited", "enforced"):
        assert [cgroup(namespace, file)[0] for file in files] == ["20000", "102", "67108864"]
        node.kubectl(f"delete -n {namespace} pod/web")


def test_a_rolling_restart_misses_nothing(node, enforcing):
    enforcing(FAIL_CLOSED)
    with pods_created_without_pause(node):
        old = replicas(node)
        node.kubectl("rollout restart -n qosgate deployment/qosgate")
        wait_for_new_replicas(node, old)


def test_an_upgrade_misses_nothing(node, enforcing):
    enforcing(FAIL_CLOSED)
    before = secret(node)
    with pods_created_without_pause(node):
        old = replicas(node)
        enforcing(FAIL_CLOSED, "--set=port=10250,webhook.timeoutSeconds=4")
        wait_for_new_replicas(node, old)
    assert secret(node) == before


def test_a_ca_rotation_misses_nothing(node, enforcing):
    enforcing(FAIL_CLOSED)
    eventually(lambda: len(replicas(node)) == 2, 60)
    old, old_expiry = secret(node), expiries(node)
    with pods_created_without_pause(node):
        node.kubectl("annotate -n qosgate secret/qosgate-tls qosgate.io/rotate=now")
        eventually(lambda: (new := secret(node))["tls.crt"] != old["tls.crt"] and "since" not in new, 60)
        eventually(lambda: bundles(node) == {secret(node)["ca.crt"]})
        time.sleep(2)
    assert base64.b64decode(old["ca.crt"]) not in base64.b64decode(secret(node)["ca.crt"])
    assert len(expiries(node)) == 1
    assert expiries(node) != old_expiry


def test_with_every_replica_gone_pods_are_created_and_it_comes_back(node, enforcing):
    enforcing()
    node.kubectl("cordon node")
    node.kubectl("delete pods -n qosgate -l app.kubernetes.io/component=webhook")
    assert node.admit("enforced") == "unpatched"
    node.kubectl("create -f-", pod(namespace="enforced"))
    node.kubectl("delete -n enforced pod/web")
    node.kubectl("uncordon node")
    eventually(lambda: node.admit("enforced") == "patched", 90)


def test_a_secret_that_the_user_brings(node, enforcing, tmp_path):
    for name, content in zip(("ca", "crt", "key"), issue(["qosgate.qosgate.svc"], datetime.now(UTC)), strict=True):
        (tmp_path / name).write_bytes(content)
    node.helm("uninstall", "qosgate", "--wait", "--ignore-not-found")
    node.kubectl(f"create secret tls mine -n qosgate --cert={tmp_path}/crt --key={tmp_path}/key")
    enforcing("--set=tls.mode=existingSecret,tls.secretName=mine", f"--set-file=tls.caBundle={tmp_path}/ca")
    assert "Succeeded" in node.helm("test", "qosgate")
    node.helm("uninstall", "qosgate", "--wait")
    node.kubectl("delete secret mine -n qosgate")


def test_uninstalling_leaves_nothing(node, enforcing):
    def leftovers():
        return [name for name in node.kubectl(f"get {EVERYTHING} -n qosgate -oname").split() if "qosgate" in name]

    enforcing()
    node.helm("test", "qosgate")
    assert leftovers()
    node.helm("uninstall", "qosgate", "--wait")
    eventually(lambda: not leftovers(), 60)
