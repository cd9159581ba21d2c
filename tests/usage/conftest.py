import pytest

from testbed.history import backfill
from testbed.prometheus import Prometheus
from tests.usage import shop


@pytest.fixture(scope="module")
def prometheus(need, tmp_path_factory):
    """Behind a path prefix, and with too small a sample limit to answer for all the pods at once."""
    need("promtool")
    directory = tmp_path_factory.mktemp("prometheus")
    backfill(directory, shop.series())
    with Prometheus(directory, [], "--query.max-samples=8000", prefix="/prom") as prometheus:
        yield prometheus


@pytest.fixture(scope="module")
def cluster(own_plane):
    for manifest in shop.OBJECTS:
        own_plane.create(manifest)
    return ["report", "-A", "--kubeconfig", own_plane.kubeconfig()]


@pytest.fixture(scope="module")
def measured(cluster, prometheus):
    window = ["--window=2d", f"--until={shop.iso(shop.END)}", "--prometheus-selector=cluster=prod"]
    return [*cluster, *window, f"--prometheus={prometheus.url}/"]
