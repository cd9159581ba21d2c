"""What the kernel says of a container, read from inside it, on either cgroup version."""

import json
from typing import NamedTuple

from testbed.processes import eventually
from testbed.webhook import QOSGATE
from tests.builders import container, pod

SPIN = "while :; do :; done"
_READ = "cd /sys/fs/cgroup; cat /proc/uptime; cat cpu.stat 2>/dev/null || { cat cpu/cpu.stat; echo nanos $(cat cpuacct/cpuacct.usage); }"  # noqa: E501


class CpuStat(NamedTuple):
    time: float
    periods: int
    throttled: int
    seconds: float


def box(name, script, cpu="250m/1500m", **fields):
    return container(name, cpu, "64Mi/1Gi", image="localhost/box:test", command=["sh", "-c", script], **fields)


def cpu_stat(node, namespace, name):
    uptime, *lines = node.run("kubectl", "exec", f"-n{namespace}", name, "--", "sh", "-c", _READ).splitlines()
    stat = {key: int(value) for key, value in map(str.split, lines)}
    seconds = stat["nanos"] / 1e9 if "nanos" in stat else stat["usage_usec"] / 1e6
    return CpuStat(float(uptime.split()[0]), stat["nr_periods"], stat["nr_throttled"], seconds)


def check_top_against_the_kernel(node, namespace, **spec):
    """For a throttled, a calm and an unlimited container."""
    pauses = "while :; do i=0; while [ $i -lt 300 ]; do i=$((i+1)); done; sleep 0.3; done"
    programs = {"throttled": (SPIN, "50m/200m"), "calm": (pauses, "50m/4"), "unlimited": (pauses, "50m")}
    node.create_namespace(namespace)
    for name, (script, cpu) in programs.items():
        manifest = pod(box("app", script, cpu), name=name, namespace=namespace, terminationGracePeriodSeconds=0, **spec)
        node.kubectl("create -f-", manifest)
    node.kubectl(f"wait -n {namespace} --for=condition=Ready pods --all --timeout=200s")

    def measured():
        before = {name: cpu_stat(node, namespace, name) for name in programs}
        found = json.loads(node.run(QOSGATE, "top", f"-n{namespace}", "-ojson"))["containers"]
        after = {name: cpu_stat(node, namespace, name) for name in programs}
        return all(each["cpu"] is not None for each in found) and (found, before, after)

    found, before, after = eventually(measured, 100)
    print(found, before, after)
    assert [each["workload"] for each in found] == [f"Pod/{name}" for name in programs]
    for each, old, new in zip(found, before.values(), after.values(), strict=True):
        cores = (new.seconds - old.seconds) / (new.time - old.time)
        assert abs(each["cpu"] - cores) < 0.03 + cores / 3
        if new.periods:
            assert abs(each["throttled"] - (new.throttled - old.throttled) / (new.periods - old.periods)) < 0.1
            assert abs(each["throttledSinceStart"] - new.throttled / new.periods) < 0.1
    assert [each["severity"] for each in found] == ["severe", "low", None]
    node.kubectl(f"delete namespace {namespace} --wait=false")
