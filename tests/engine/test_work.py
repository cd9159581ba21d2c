"""A tenant chooses the size of a pod and of an autoscaler. Work is counted in calls, which no busy machine changes."""

import json
import sys

import pytest

from qosgate.engine.evaluate import evaluate
from qosgate.kube.pod import Pod, from_builtins
from qosgate.policy.loading import load_policy
from tests.builders import (
    NOW,
    agent,
    autoscaler,
    container,
    facts_of,
    limit_range,
    limit_ref,
    node,
    owned_by,
    pod,
    quota,
    utilization,
)

POLICY = b"""
rules:
  requests: {defaults: {cpu: 50m}}
  memoryLimit: {missing: fromRequest, equalsRequest: raiseRequest}
  bounds: {cpu: {maxRequest: 200m}}
"""
OF_API = owned_by("apps/v1", "ReplicaSet", "api-1", labels={"pod-template-hash": "1"})


def calls_to_judge(size, objects, policy=POLICY, **fields):
    containers = [container(f"c{number}", **fields) for number in range(size)]
    arguments = from_builtins(pod(*containers, metadata=OF_API), Pod), load_policy(policy), facts_of("shop", *objects)
    calls = []
    sys.setprofile(lambda *_: calls.append(None))
    try:
        decision = evaluate(*arguments, NOW)
    finally:
        sys.setprofile(None)
    assert len(decision.findings) >= size
    return len(calls)


@pytest.mark.parametrize(
    ("fields", "objects"),
    [
        pytest.param({"cpu": ""}, lambda size: [autoscaler(*[utilization("memory", 60)] * size)], id="metrics"),
        pytest.param({"cpu": ""}, lambda size: [autoscaler(target=f"other-{n}") for n in range(size)], id="scalers"),
        pytest.param({"env": [limit_ref("CORES", containerName="c0")]}, lambda _: [], id="references"),
        pytest.param({}, lambda size: [node(f"n{n}", None) for n in range(size)], id="nodes"),
        pytest.param({"memory": "1Gi"}, lambda _: [limit_range("Pod", min={"cpu": "1m"}), quota("cpu")], id="totals"),
        pytest.param({}, lambda size: [limit_range("Pod", max={"cpu": str(size)})], id="a maximum to share out"),
        pytest.param({}, lambda size: [agent(), *(node(f"n{n}") for n in range(size))], id="agents"),
    ],
)
def test_ten_times_the_input_is_at_most_ten_times_the_work(fields, objects):
    small, large = (calls_to_judge(size, objects(size), **fields) for size in (30, 300))
    assert large < 11 * small


def test_quotas_that_are_alike_add_no_work_for_each_pod():
    few, many = (calls_to_judge(1, [quota("limits.cpu", name=f"q{n}") for n in range(size)]) for size in (5, 500))
    assert many <= few


def test_the_first_review_under_a_policy_compiles_none_of_its_globs():
    overrides = [{"match": {"namespaces": [f"never-seen-{n}-*"]}, "mode": "warn"} for n in range(100)]
    first, again = (calls_to_judge(1, [], json.dumps({"overrides": overrides}).encode()) for _ in range(2))
    assert first < 1.5 * again
