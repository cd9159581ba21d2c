"""The other contenders. They only remove CPU limits, and log nothing."""

import ssl
import sys
from pathlib import Path

import httpx

from testbed.control_plane import Object, write_certificates
from testbed.processes import Process, free_port
from testbed.programs import program

CEL_FLAGS = [
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
]


class Peer(Process):
    def __init__(self, directory: Path, name: str) -> None:
        self.directory, self.port = directory, free_port()
        self.trust: ssl.SSLContext = write_certificates(directory)
        certificate, key = directory / "tls.crt", directory / "tls.key"
        command: list[object]
        if name == "OPA":
            command = [program("opa"), "run", "--server", "--skip-version-check", "--log-level=error"]
            command += [f"--addr=127.0.0.1:{self.port}", f"--tls-cert-file={certificate}"]
            command += [f"--tls-private-key-file={key}", Path(__file__).with_name("remove_limits.rego")]
        else:
            command = [sys.executable, "-m", "uvicorn", "benchmarks.floor:app", f"--port={self.port}", "--lifespan=off"]
            command += [f"--ssl-certfile={certificate}", f"--ssl-keyfile={key}", "--timeout-keep-alive=600"]
            command += ["--http=zttp"]
            command += ["--no-access-log", "--no-proxy-headers", "--no-server-header", "--no-date-header"]
        super().__init__(command, directory / "peer.log")
        self.url = f"https://127.0.0.1:{self.port}"
        self.wait_until(lambda: httpx.get(f"{self.url}/health", verify=self.trust, trust_env=False).is_success)


def cel_policy(namespace: str) -> list[Object]:
    def removals(field: str) -> Object:
        expression = f"""
            object.spec.?{field}.orValue([]).transformList(i, c, c.?resources.?limits.?cpu.hasValue(),
              JSONPatch{{op: "remove", path: "/spec/{field}/" + string(i) + "/resources/limits/cpu"}})"""
        return {"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}

    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    spec = {
        "matchConstraints": {"resourceRules": [rule], **only_in(namespace)},
        "reinvocationPolicy": "IfNeeded",
        "mutations": [removals("initContainers"), removals("containers")],
    }
    common = {"apiVersion": "admissionregistration.k8s.io/v1beta1", "metadata": {"name": "remove-limits"}}
    return [
        {**common, "kind": "MutatingAdmissionPolicy", "spec": spec},
        {**common, "kind": "MutatingAdmissionPolicyBinding", "spec": {"policyName": "remove-limits"}},
    ]


def only_in(namespace: str) -> Object:
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}
