import os
import subprocess
from contextlib import contextmanager

import pytest

from testbed.webhook import Webhook, edit_webhooks
from tests.builders import ROOT, pod


@pytest.fixture(scope="session")
def helm(need, tmp_path_factory):
    home = str(tmp_path_factory.mktemp("helm"))
    environment = os.environ | dict.fromkeys(["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "KUBECACHEDIR"], home)

    def run(verb, *options, version="helm", plane=None):
        chart = [] if verb in ("uninstall", "rollback") else [ROOT / "charts/qosgate"]
        cluster = ["--kubeconfig", plane.kubeconfig()] if plane else []
        command = [need(version), verb, "qosgate", *chart, "--namespace=qosgate", *cluster, *options]
        return subprocess.run(command, capture_output=True, text=True, env=environment)

    return run


@pytest.fixture(scope="module")
def serve_chart(helm, own_plane, tmp_path_factory):
    """Installs the chart, and runs the server under its service account at a loopback address."""

    @contextmanager
    def serve(*values):
        def redirect(hook):
            hook["clientConfig"] = {"url": server.url + hook["clientConfig"]["service"]["path"]}

        def answers():
            own_plane.submit(pod(namespace="default"), dry_run=True)
            return server.metric("qosgate_reviews_total", endpoint="validate") and server.metric(
                "qosgate_reviews_total", endpoint="mutate"
            )

        helm("install", "--create-namespace", *values, plane=own_plane).check_returncode()
        token = own_plane.kubectl("create", "token", "qosgate", "-nqosgate").stdout
        options = [
            *("--kubeconfig", own_plane.kubeconfig(token=token.strip()), "--policy-configmap=qosgate/qosgate-policy"),
            *("--tls-secret=qosgate/qosgate-tls", "--tls-name=127.0.0.1", "--webhook-configuration=zz-qosgate"),
        ]
        with Webhook(tmp_path_factory.mktemp("webhook"), *options, "--pod-events") as server:
            edit_webhooks(own_plane, redirect)
            server.wait_until(answers)
            yield server

    return serve
