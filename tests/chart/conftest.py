import os
import subprocess

import pytest

from tests.builders import ROOT


@pytest.fixture(scope="session")
def helm(need, tmp_path_factory):
    home = str(tmp_path_factory.mktemp("helm"))
    environment = os.environ | dict.fromkeys(["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "KUBECACHEDIR"], home)

    def run(verb, *options, version="helm", plane=None):
        chart = [] if verb == "uninstall" else [ROOT / "charts/qosgate"]
        cluster = ["--kubeconfig", plane.kubeconfig()] if plane else []
        command = [need(version), verb, "qosgate", *chart, "--namespace=qosgate", *cluster, *options]
        return subprocess.run(command, capture_output=True, text=True, env=environment)

    return run
