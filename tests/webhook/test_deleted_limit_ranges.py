"""A LimitRange that the real API server goes on applying after it is deleted."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from qosgate.client.watch import Neighbours
from qosgate.cluster.limit_ranges import LimitRangeWatch
from qosgate.kube.limitrange import LimitRange
from qosgate.kube.pod import from_builtins
from testbed.processes import eventually
from testbed.webhook import installed
from tests.builders import ENFORCE, container, first, limit_range, pod, warnings
from tests.versions import skip_without

CAP = {"max": {"cpu": "2"}}


@pytest.fixture(scope="module")
def enforcing(own_plane, tmp_path_factory):
    with installed(tmp_path_factory.mktemp("webhook"), own_plane) as webhook:
        webhook.set_policy(ENFORCE)
        yield own_plane


def new_namespace(plane, name):
    plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    return name


def cpu_limit(plane, namespace):
    """Of a pod that must be admitted."""
    return first(plane.create(pod(namespace=namespace), dry_run=True))["resources"]["limits"].get("cpu")


def namespace_with_a_remembered_cap(plane):
    """It takes a pod that overtakes the API server's own watch, so it is tried in many at once."""
    numbers = count()

    def attempt(_):
        name = new_namespace(plane, f"race-{next(numbers)}")
        stored = plane.create(limit_range(namespace=name, **CAP))
        plane.submit(pod(namespace=name), dry_run=True)
        plane.delete(stored)
        return name

    def is_capped(name):
        return "maximum cpu usage" in plane.submit(pod(container(cpu="1/4"), namespace=name), dry_run=True).text

    def batch():
        with ThreadPoolExecutor(8) as pool:
            names = list(pool.map(attempt, range(64)))
        # The last few may be capped only because that watch has yet to see the deletion.
        return next(filter(is_capped, names[:48]), None)

    return eventually(batch, 60)


def test_no_pod_is_refused_meanwhile_and_only_a_new_one_is_waited_for(enforcing):
    plane = enforcing
    settled = new_namespace(plane, "settled")
    old = plane.create(limit_range(namespace=settled, **CAP))
    brief = namespace_with_a_remembered_cap(plane)

    response = plane.submit(pod(namespace=brief), dry_run=True).raise_for_status()
    [warning] = warnings(response)
    assert 'still applies the deleted LimitRange "ranges"' in warning
    eventually(lambda: cpu_limit(plane, brief) is None, 60)

    assert cpu_limit(plane, settled) == "2"
    plane.delete(old)

    def is_no_longer_kept():
        response = plane.submit(pod(namespace=settled), dry_run=True)
        assert "deleted LimitRange" not in "".join(warnings(response))
        return response.is_success and "cpu" not in first(response.json())["resources"]["limits"]

    eventually(is_no_longer_kept)


@pytest.mark.parametrize("key", ["default", "max"])
def test_a_resize_meanwhile_gets_the_authors_limit_and_never_the_default(enforcing, key):
    skip_without("pods/resize", enforcing)
    plane, namespace = enforcing, new_namespace(enforcing, f"resized-{key}")
    running = plane.create(pod(namespace=namespace))
    assert "cpu" not in first(running)["resources"]["limits"]
    plane.delete(plane.create(limit_range(namespace=namespace, **{key: {"cpu": "300m"}})))
    eventually(
        lambda: (
            "deleted LimitRange" in "".join(warnings(plane.submit(pod(name="b", namespace=namespace), dry_run=True)))
        )
    )

    # The default is sent too, as the API server would fill it in had the race gone that way.
    change = {"name": "app", "resources": {"limits": {"cpu": "300m", "memory": "300Mi"}}}
    resized = plane.patch(running, {"spec": {"containers": [change]}}, "resize").raise_for_status().json()
    assert first(resized)["resources"]["limits"] == {"cpu": "500m", "memory": "300Mi"}


def test_little_is_remembered_of_a_storm_of_large_ones():
    async def storm():
        watch, bounds = LimitRangeWatch(), {f"example.com/{number}": "1" for number in range(100)}
        for number in range(100):
            item = from_builtins(limit_range(name=f"r{number}", max={"cpu": "2", **bounds}), LimitRange)
            watch._put(Neighbours(), item, is_live=True)
        return watch.lingering("shop")

    remembered = asyncio.run(storm())
    assert [each.metadata.name for each in remembered] == [f"r{number}" for number in range(92, 100)]
    assert [(item.default, item.max) for item in remembered[0].items("Container")] == [({"cpu": 2000}, {})]
