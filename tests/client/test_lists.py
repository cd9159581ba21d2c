"""A list comes whole, each object once, whatever happens between its pages, and in bounded memory."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
import pytest

from qosgate.client.access import Access
from qosgate.client.api import Collection, connect
from qosgate.client.errors import ClusterError
from testbed.control_plane import ControlPlane
from testbed.processes import eventually
from testbed.webhook import Webhook
from tests.builders import ENFORCE, autoscaler, container, failed_create, owned_by, pod, review, utilization
from tests.mock_server import mock_server

NAMES = [f"map-{number:03}" for number in range(600)]
MAPS = Collection("v1", "configmaps", "default")


@pytest.fixture(scope="module")
def uncached(need, tmp_path_factory):
    """With no watch cache, a list expires as soon as etcd is compacted."""
    need("etcd"), need("kube-apiserver")
    with ControlPlane(tmp_path_factory.mktemp("plane"), ["--watch-cache=false"]) as plane:
        for name in NAMES:
            plane.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "default"}})
        yield plane


def listed(kubeconfig, after_first_page=lambda: None, **options):
    async def read():
        names = []
        async with connect(Access(str(kubeconfig)), **options) as client:
            async for page in client.pages(MAPS, dict):
                if not names:
                    after_first_page()
                names += [each["metadata"]["name"] for each in page.items]
        return names

    return asyncio.run(read())


def compact(plane):
    written = plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"generateName": "later-"}})
    body = {"revision": written["metadata"]["resourceVersion"], "physical": True}
    httpx.post(f"{plane.etcd_url}/v3/kv/compaction", json=body, trust_env=False).raise_for_status()


def test_a_command_goes_on_after_its_list_has_expired_but_a_watch_has_to_start_again(uncached):
    assert listed(uncached.kubeconfig(), lambda: compact(uncached)) == NAMES
    with pytest.raises(ClusterError, match="410"):
        listed(uncached.kubeconfig(), lambda: compact(uncached), retries_reads=False)


def test_a_list_outlasts_a_restart_of_the_api_server(uncached):
    with ThreadPoolExecutor(1) as pool:
        names = listed(
            uncached.kubeconfig(), lambda: (uncached.api_server.stop(), pool.submit(uncached.start_api_server))
        )
    assert names == NAMES


@pytest.mark.parametrize("fault", ["410 with no token", "503", "cut short", "cut with no length", "no answer"])
def test_scan_reads_again_after_a_fault_of_a_proxy(uncached, qosgate, fault):
    def relay(call):
        real = uncached.http.get(call.path)
        if not any(word in call.path for word in ("continue=", "/pods")) or next(calls) % 2:
            return real.status_code, {}, real.content
        if fault == "no answer":
            raise ConnectionAbortedError
        return {
            "410 with no token": (410, {}, b"{}") if next(expiries) == 1 else (200, {}, real.content),
            "503": (503, {}, b"upstream connect error"),
            "cut short": (200, {"Content-Length": len(real.content)}, real.content[:-9]),
            "cut with no length": (200, {}, real.content[:-9]),
        }[fault]

    calls, expiries = count(), count(1)
    with mock_server(relay) as url:
        assert listed(uncached.kubeconfig(url=url)) == NAMES
        calls, expiries = count(), count(1)
        run = qosgate("scan", "--kubeconfig", uncached.kubeconfig(url=url))
    assert (run.returncode, run.stdout) == (0, "There are no such workloads.\n"), run.stderr


def test_a_redirect_is_not_followed(uncached):
    followed = []
    with (
        mock_server(followed.append) as elsewhere,
        mock_server(lambda _: (302, {"Location": elsewhere}, b"")) as url,
        pytest.raises(ClusterError, match="redirect"),
    ):
        listed(uncached.kubeconfig(url=url))
    assert followed == []


def watching(plane, directory):
    directory.mkdir()
    (directory / "policy.yaml").write_text(ENFORCE + "rules: {requests: {defaults: {cpu: 50m}}}")
    webhook = Webhook(directory, "--kubeconfig", plane.kubeconfig(), "--policy", directory / "policy.yaml")
    webhook.wait_for()
    return webhook


def why_kept(webhook, manifest):
    answer = webhook.http.post("/validate", json=review(manifest)).json()["response"]
    findings = json.loads(answer["auditAnnotations"]["findings"])
    return {each["reason"] for each in findings if each["outcome"] == "kept"} - {"not-patched"}


def test_a_tenants_huge_objects_cost_a_replica_little_and_keep_only_that_tenants_pods(own_plane, tmp_path):
    with watching(own_plane, tmp_path / "before") as webhook:
        usual = webhook.memory_mib("VmHWM")
    for number in range(250):
        own_plane.create(failed_create("ReplicaSet", f"api{number}", "x" * 1_000_000, namespace="default"))
    scalers = [autoscaler(utilization("x" * 600_000, 60), target=f"api{n}", namespace="default") for n in range(150)]
    for each in scalers:
        own_plane.create(each)

    def lacking_a_request(namespace):
        return pod(container(cpu=""), namespace=namespace, metadata=owned_by("apps/v1", "StatefulSet", "db"))

    with watching(own_plane, tmp_path / "after") as webhook:
        assert webhook.memory_mib("VmHWM") - usual < 70
        assert webhook.metric("qosgate_refusals", namespace="default") == 11
        assert "cluster-unknown" in why_kept(webhook, lacking_a_request("default"))
        assert why_kept(webhook, lacking_a_request("kube-public")) == set()
        for each in scalers[1:]:
            own_plane.delete(each)
        eventually(lambda: "cluster-unknown" not in why_kept(webhook, lacking_a_request("default")))
