import itertools
import os
import signal
import subprocess

import pytest
from hypothesis import HealthCheck, settings

from testbed.control_plane import ControlPlane
from testbed.programs import UnavailableError, program
from testbed.webhook import QOSGATE, installed
from tests.versions import skip_without

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("QOSGATE_TEST_EXAMPLES", 200)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

os.unsetenv("COLUMNS")  # readline exports it, and the commands would wrap their lines.
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it, and so would its children.

_namespace_numbers = itertools.count()


def pytest_itemcollected(item):
    if {"need", "qosgate"} & set(item.fixturenames):
        item.add_marker("process")


@pytest.fixture(scope="session")
def need():
    """The path of a real program. Without it the test is skipped, but never in CI."""

    def find(name):
        try:
            return program(name)
        except UnavailableError as error:
            if os.environ.get("CI"):
                raise
            pytest.skip(f"NOT TESTED against the real {name}: {error}")

    return find


def _plane(need, tmp_path_factory):
    need("etcd"), need("kube-apiserver")
    with ControlPlane(tmp_path_factory.mktemp("plane")) as plane:
        yield plane


plane = pytest.fixture(_plane, scope="session", name="plane")
own_plane = pytest.fixture(_plane, scope="module", name="own_plane")


@pytest.fixture(scope="session")
def webhook(plane, tmp_path_factory):
    with installed(tmp_path_factory.mktemp("webhook"), plane) as webhook:
        yield webhook


@pytest.fixture(scope="session")
def minor(plane):
    return int(plane.get("/version")["minor"])


@pytest.fixture
def with_admission_policies(plane):
    skip_without("ValidatingAdmissionPolicy", plane)


@pytest.fixture
def namespace(plane):
    name = f"test-{next(_namespace_numbers)}"
    plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    return name


@pytest.fixture
def qosgate(tmp_path):
    """Run the installed command in an empty folder."""

    def run(*arguments, stdin="", **options):
        command = [QOSGATE, *map(str, arguments)]
        return subprocess.run(
            command, input=stdin, capture_output=True, text=True, cwd=tmp_path, timeout=120, **options
        )

    return run
