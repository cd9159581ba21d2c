"""These tests run inside the one-node cluster that `make test-node` starts."""

import json
import os
import ssl
import subprocess
from importlib.metadata import version
from pathlib import Path

import httpx
import pytest
import yaml

from testbed.processes import eventually
from tests.builders import ROOT, first, pod, warnings

IMAGE = f"localhost/qosgate:{version('qosgate')}"
BURSTY = """
import time
while True:
    until = time.process_time() + 0.06
    while time.process_time() < until:
        pass
    time.sleep(0.5)
"""


def run(*command, stdin=None):
    done = subprocess.run(list(map(str, command)), input=stdin, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Node:
    run = staticmethod(run)

    def __init__(self, http, token):
        self.http, self.token = http, token

    def kubectl(self, words, stdin=None):
        return run("kubectl", *words.split(), stdin=stdin and json.dumps(stdin))

    def get(self, words):
        return json.loads(self.kubectl(f"get {words} -ojson"))

    def helm(self, *words):
        return run("helm", "--namespace=qosgate", *words)

    def install(self, *options):
        self.helm("upgrade", "--install", "qosgate", ROOT / "charts/qosgate", "--wait", "--reset-values", *options)

    def admit(self, namespace, **spec):
        """What becomes of a pod with a CPU limit: "patched", "unpatched", or the refusal."""
        response = self._dry_run(namespace, **spec)
        if not response.is_success:
            return response.text
        return "unpatched" if "cpu" in first(response.json())["resources"]["limits"] else "patched"

    def warnings(self, namespace):
        return " ".join(warnings(self._dry_run(namespace)))

    def _dry_run(self, namespace, **spec):
        manifest = pod(name="trial", namespace=namespace, **spec)
        return self.http.post(f"/api/v1/namespaces/{namespace}/pods?dryRun=All", json=manifest)

    def create_namespace(self, name, *labels):
        self.kubectl(f"create namespace {name}")
        if labels:
            self.kubectl(f"label namespace {name} {' '.join(labels)}")
        eventually(lambda: self.http.get(f"/api/v1/namespaces/{name}/serviceaccounts/default").is_success)

    def bursty(self):
        resources = {"requests": {"cpu": "100m", "memory": "32Mi"}, "limits": {"cpu": "200m", "memory": "64Mi"}}
        return {"name": "app", "image": IMAGE, "command": ["python", "-c", BURSTY], "resources": resources}


@pytest.fixture(scope="session")
def node():
    config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
    cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    trust = ssl.create_default_context(cafile=cluster["certificate-authority"])
    headers = {"Authorization": f"Bearer {token}"}
    with httpx.Client(base_url=cluster["server"], verify=trust, headers=headers, timeout=30, trust_env=False) as http:
        node = Node(http, token)
        node.create_namespace("qosgate", "pod-security.kubernetes.io/enforce=restricted")
        node.create_namespace("audited")
        node.create_namespace("enforced", "qosgate.io/mode=enforce")
        yield node


@pytest.fixture(scope="session")
def rollout_values(tmp_path_factory):
    path = tmp_path_factory.mktemp("values") / "values.yaml"
    policy = yaml.safe_load((ROOT / "examples/rollout.yaml").read_text())
    policy["rules"] = {"runtimes": {"cgroup": "v1"}}  # As the cluster's own node is.
    path.write_text(json.dumps({"policyFile": yaml.safe_dump(policy), "tls": {"overlapSeconds": 5}}))
    return f"--values={path}"
