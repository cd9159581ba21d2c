"""A real API server, controller manager and webhook. Only the kubelet and Argo Rollouts' controller are stand-ins."""

import itertools
import json
import subprocess
from collections import Counter

import pytest

from testbed.pod_runner import running_pods
from testbed.processes import eventually
from testbed.webhook import QOSGATE, installed
from tests.builders import ROOT, cpu_limits, node
from tests.fleet import CONTROLLERS, argo_rollouts

POLICY = (ROOT / "examples/rollout.yaml").read_text()

_numbers = itertools.count()


class Shop:
    """One namespace."""

    def __init__(self, cluster, name):
        self.cluster, self.plane, self.name = cluster, cluster.plane, name
        self.stored = self.plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})

    def deploy(self, *manifests):
        for each in manifests:
            each["metadata"]["namespace"] = self.name
            self.plane.create(each)
        kinds = [each for each in manifests if "template" in each["spec"] or each["kind"] == "Pod"]
        wanted = ["Running"] * sum(each["spec"].get("replicas", 1) for each in kinds)
        eventually(lambda: [each["status"]["phase"] for each in self.pods()] == wanted)
        self.await_rest()
        self.cluster.fewest_ready[self.name] = len(wanted)

    def await_rest(self):
        def is_at_rest(each):
            return each["status"].get("availableReplicas") == each["status"].get("replicas") == each["spec"]["replicas"]

        paths = [f"/apis/apps/v1/namespaces/{self.name}/{each}" for each in ("deployments", "statefulsets")]
        eventually(lambda: all(is_at_rest(each) for path in paths for each in self.plane.get(path)["items"]))

    def pods(self):
        return self.plane.get(f"/api/v1/namespaces/{self.name}/pods")["items"]

    def uids(self, app=None):
        return {each["metadata"]["uid"] for each in self.pods() if app in (None, app_of(each))}

    def limits(self):
        """By app, which must be the same in all its pods."""
        pairs = {(app_of(each), cpu_limits(each).get("app")) for each in self.pods()}
        assert len(pairs) == len(dict(pairs)), pairs
        return dict(pairs)

    def metadata(self):
        return {"annotations": {}} | self.plane.get(f"/api/v1/namespaces/{self.name}")["metadata"]

    def kubectl(self, *words):
        done = self.plane.kubectl(f"--namespace={self.name}", *words)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def command(self, verb, *options):
        pace = [] if verb == "status" else ["--yes", "--healthy-for=0", "--timeout=20"]
        where = [] if "-A" in options else [f"--namespace={self.name}"]
        return [QOSGATE, "rollout", verb, *where, *self.cluster.options, *pace, *options]

    def rollout(self, verb, *options, status=0):
        done = subprocess.run(self.command(verb, *options), capture_output=True, text=True, timeout=150)
        print(done.stdout, done.stderr)
        assert done.returncode == status
        return done.stdout + done.stderr

    def begin(self, verb, *options):
        return subprocess.Popen(
            self.command(verb, *options), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def scan(self):
        command = [QOSGATE, "scan", f"--namespace={self.name}", *self.cluster.options, "-ojson"]
        return json.loads(subprocess.run(command, capture_output=True, text=True).stdout)


def app_of(pod):
    return pod["metadata"].get("labels", {}).get("app", pod["metadata"]["name"])


class Cluster:
    def __init__(self, plane, webhook):
        self.plane, self.webhook = plane, webhook
        self.options = [f"--kubeconfig={plane.kubeconfig()}", "--policy-configmap=qosgate/policy"]
        self.fewest_ready, self._ready = {}, {}

    def count_ready_pods(self, kind, pod):
        metadata = pod["metadata"]
        is_ready = kind != "DELETED" and pod["status"].get("phase") == "Running"
        self._ready[metadata["uid"]] = is_ready and metadata["namespace"]
        if metadata["namespace"] in self.fewest_ready and not is_ready:
            ready = Counter(self._ready.values())[metadata["namespace"]]
            self.fewest_ready[metadata["namespace"]] = min(self.fewest_ready[metadata["namespace"]], ready)


@pytest.fixture(scope="module")
def cluster(own_plane, need, tmp_path_factory):
    need("kube-controller-manager")
    own_plane.patch(own_plane.create(node("one", None)), {"spec": {"taints": None}}).raise_for_status()
    with installed(tmp_path_factory.mktemp("webhook"), own_plane) as webhook:
        cluster = Cluster(own_plane, webhook)
        with (
            argo_rollouts(own_plane),
            own_plane.controller_manager(CONTROLLERS, "--kube-api-qps=500", "--kube-api-burst=500"),
            running_pods(own_plane, cluster.count_ready_pods),
        ):
            yield cluster


@pytest.fixture
def new_shop(cluster):
    def new_shop():
        shops.append(Shop(cluster, f"shop-{next(_numbers):02}"))
        return shops[-1]

    shops = []
    cluster.webhook.set_policy(POLICY)
    yield new_shop
    # There is no namespace controller, and what is left here would be in the next test's -A.
    for each in shops:
        each.kubectl("delete", "deployments,statefulsets,replicasets,jobs,rollouts,pods", "--all", "--wait=false")
        cluster.plane.patch(each.stored, {"metadata": {"annotations": None}}).raise_for_status()


@pytest.fixture
def shop(new_shop):
    return new_shop()
