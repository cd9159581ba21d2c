"""A further replica gets the answer that it would have got by itself."""

import copy
import json
import os
from datetime import timedelta
from random import Random

import jsonpatch
import pytest

from qosgate.policy.loading import load_policy
from qosgate.webhook.handler import Context
from qosgate.webhook.mutate import mutate_pod
from qosgate.webhook.replicas import Replicas
from qosgate.webhook.review import Review
from qosgate.webhook.validate import validate_pod
from tests.builders import (
    ENFORCE,
    NOW,
    container,
    facts_of,
    failed_create,
    first,
    owned_by,
    patched,
    pod,
    quota,
    review,
)
from tests.generators import random_constraints, random_pod, random_rules

POLICY = load_policy(
    b"""
mode: enforce
exemptions:
  - {match: {podSelector: {matchLabels: {tier: gold}}}, rules: [cpuLimit], expires: "2027-01-16"}
"""
)


def replica(token="bcdfg", cpu="1/2", kind="ReplicaSet", request=None, **metadata):
    name = f"kube-api-access-{token}"
    app = container(cpu=cpu, volumeMounts=[{"name": name, "readOnly": True, "mountPath": "/var/run/secrets"}])
    manifest = pod(app, name=token, metadata=owned_by("apps/v1", kind, "api", **metadata))
    manifest["spec"]["volumes"] = [{"name": name, "projected": {}}]
    return review(manifest, uid=token, **(request or {}))


def context(*objects, policy=POLICY, now=NOW):
    return Context(policy, None, facts_of("shop", *objects), now)


def read(body):
    return Review(json.dumps(body, separators=(",", ":")).encode())


def warmed(handler, body, surroundings):
    replicas = Replicas()
    for _ in range(3):
        replicas.handle(handler, read(body), surroundings)
    return replicas


@pytest.mark.parametrize("handler", [mutate_pod, validate_pod])
def test_a_replica_is_not_judged_again_whatever_its_name_and_token_volume(handler):
    def counting(*arguments):
        calls.append(None)
        return handler(*arguments)

    calls = []
    result = warmed(counting, replica(), context()).handle(counting, read(replica("zxw24")), context())
    assert (result.answer, len(calls)) == (handler(read(replica("zxw24")), context()).answer, 2)


GOLD = replica(labels={"tier": "gold"})
MIRROR = {"annotations": {"kubernetes.io/config.mirror": "1"}}
TRIAL = {"annotations": {"qosgate.io/dry-run": ""}}
OPT_OUT = {"annotations": {"qosgate.io/keep-cpu-limit": "x"}}
REFUSAL = failed_create("ReplicaSet", "api")


@pytest.mark.parametrize(
    ("first", "then"),
    [
        pytest.param((replica(), context()), (replica(cpu="1/3"), context()), id="spec"),
        pytest.param((replica(), context()), (GOLD, context()), id="label"),
        pytest.param(
            (replica(), context()),
            (replica(**OPT_OUT), context()),
            id="annotation",
        ),
        pytest.param((replica(), context()), (replica(kind="Database"), context()), id="owner"),
        pytest.param(
            (replica(**TRIAL), context()), (replica(request={"dryRun": True}, **TRIAL), context()), id="dry run"
        ),
        pytest.param(
            (replica(**MIRROR), context()),
            (replica(request={"userInfo": {"username": "system:node:a"}}, **MIRROR), context()),
            id="user",
        ),
        pytest.param((replica(), context()), (replica(), context(quota("limits.cpu"))), id="quota"),
        pytest.param((replica(), context()), (replica(), context(policy=load_policy(b""))), id="policy"),
        pytest.param((GOLD, context()), (GOLD, context(now=NOW + timedelta(days=1))), id="midnight"),
        pytest.param(
            (replica(), context(REFUSAL)), (replica(), context(REFUSAL, now=NOW + timedelta(hours=1))), id="refusal"
        ),
    ],
)
def test_any_difference_that_matters_is_seen(first, then):
    expected = mutate_pod(read(then[0]), then[1]).answer
    assert expected != mutate_pod(read(first[0]), first[1]).answer
    assert warmed(mutate_pod, *first).handle(mutate_pod, read(then[0]), then[1]).answer == expected


def test_a_submitted_record_is_not_taken_for_ours():
    ours = review(patched(replica()["request"]["object"], ENFORCE))
    theirs = json.loads(json.dumps(ours))
    claim = {"f:metadata": {"f:annotations": {"f:qosgate.io/changes": {}}}}
    theirs["request"]["object"]["metadata"]["managedFields"] = [{"fieldsV1": claim}]
    replicas = warmed(validate_pod, ours, context())
    assert replicas.handle(validate_pod, read(ours), context()).answer.warnings
    assert not replicas.handle(validate_pod, read(theirs), context()).answer.warnings


def test_a_cached_answer_equals_a_fresh_one():
    """Each workload's pods drift, one thing at a time, and so does all around them."""

    def counting(handler):
        return lambda *arguments: (fresh.append(None), handler(*arguments))[1]

    random, replicas, fresh, reviews = Random(os.environ.get("QOSGATE_TEST_SEED", "1")), Replicas(), [], 0
    handlers = {each: counting(each) for each in (mutate_pod, validate_pod)}
    drifts = {
        "spec": lambda: random_pod(random)["spec"],
        "labels": lambda: random.choice([{}, {"tier": "gold"}]),
        "annotations": lambda: random.choice([{}, MIRROR, TRIAL, OPT_OUT]).get("annotations", {}),
        "owner": lambda: random.choice(["StatefulSet", "StatefulSet", "Database"]),
        "status": lambda: random.choice([{}, {"qosClass": "Guaranteed"}]),
        "request": lambda: random.choice([{}, {"dryRun": True}, {"userInfo": {"username": "system:node:a"}}]),
        "objects": lambda: (
            random_constraints(random) + random.choice([[], [], [], [failed_create("StatefulSet", "api")]])
        ),
        "policy": lambda: random.choice(
            [POLICY, load_policy(json.dumps({"mode": "enforce", "rules": random_rules(random)}).encode())]
        ),
        "now": lambda: NOW + timedelta(hours=random.choice([0, 1, 24])),
    }
    state = {key: drift() for key, drift in drifts.items()}
    for number in range(1500):
        if random.random() < 0.5:
            key = random.choice(list(drifts))
            state[key] = drifts[key]()
        token = "kube-api-access-" + "".join(random.choices("bcdfghjklm", k=5))
        metadata = owned_by("apps/v1", state["owner"], "api", labels=state["labels"], annotations=state["annotations"])
        manifest = pod(name=f"api-{number}", metadata=metadata) | {
            "spec": copy.deepcopy(state["spec"]),
            "status": state["status"],
        }
        manifest["spec"].setdefault("volumes", []).append({"name": token, "projected": {}})
        first(manifest).setdefault("volumeMounts", []).append({"name": token, "readOnly": True, "mountPath": "/run"})
        surroundings = context(*state["objects"], policy=state["policy"], now=state["now"])
        for handler, counted in handlers.items():
            body, reviews = review(manifest, uid=str(number), **state["request"]), reviews + 1
            cached, expected = replicas.handle(counted, read(body), surroundings), handler(read(body), surroundings)
            assert cached.answer == expected.answer
            assert (cached.report and cached.report.findings_json) == (
                expected.report and expected.report.findings_json
            )
            manifest = jsonpatch.apply_patch(manifest, json.loads(expected.answer.patch or "[]"))
    assert len(fresh) < 0.7 * reviews
