import json
from random import Random

import pytest

from qosgate.kube.blocks import blocks_of
from qosgate.kube.pod import Pod, from_builtins
from qosgate.patching.patch import creation_patch
from qosgate.patching.record import RECORD_ANNOTATION, read_record
from qosgate.patching.undo import as_submitted, with_recorded_changes
from tests.builders import container, decide, first, limit_ref, patched, pod, resources
from tests.generators import random_constraints, random_pod, random_rules

# As release 0.1.0 wrote it. It must open in every later one.
RECORD_VERSION_1 = (
    '{"version":1,"containers":{"app":{"requests":{"memory":null},"limits":{"cpu":"500m"},"env":{'
    '"CORES":{"resourceFieldRef":{"resource":"limits.cpu"}},"GOMAXPROCS":{},'
    '"JAVA_TOOL_OPTIONS":{"prefix":"-XX:ActiveProcessorCount=1 "}}}}}'
)


def values(blocks):
    return [(block.name, block.requests, block.limits) for block in blocks]


def changes_in(decision):
    return sorted(each.message for each in decision.findings if each.outcome == "changed")


def test_the_patch_is_narrow():
    manifest = pod(container(image="golang"))
    record = '{"version":1,"containers":{"app":{"limits":{"cpu":"500m"},"env":{"GOMAXPROCS":{}}}}}'
    assert creation_patch(from_builtins(manifest, Pod), decide(manifest)) == [
        {"op": "remove", "path": "/spec/containers/0/resources/limits/cpu"},
        {"op": "add", "path": "/spec/containers/0/env", "value": [{"name": "GOMAXPROCS", "value": "2"}]},
        {
            "op": "add",
            "path": "/metadata/annotations",
            "value": {RECORD_ANNOTATION: record},
        },
    ]


def test_a_patch_applies_gives_the_decided_pod_can_be_undone_and_is_final():
    random, changed = Random(2), 0
    for _ in range(1500):
        manifest, constraints = random_pod(random), random_constraints(random)
        policy = json.dumps({"rules": random_rules(random)})
        decision, result = decide(manifest, policy, *constraints), patched(manifest, policy, *constraints)
        again = decide(result, policy, *constraints)
        assert (values(again.after), list(again.changes)) == (values(decision.after), []), (manifest, policy)
        final = decide(result, policy.replace("{", '{"mode": "enforce", ', 1), *constraints, final=True)
        if not again.is_invalid and '"Container"' not in json.dumps(constraints):  # The server would fill in defaults.
            assert final.findings == again.findings
        if decision.changes and not constraints:
            changed += 1
            before, after = from_builtins(manifest, Pod), from_builtins(result, Pod)
            told = with_recorded_changes(final, read_record(after))
            assert (told.qos_before, told.qos_after) == (decision.qos_before, decision.qos_after)
            assert changes_in(told) == changes_in(decision)
            undone = as_submitted(after, read_record(after))
            assert values(blocks_of(undone.spec)) == values(blocks_of(before.spec))
            assert [each.env for each in undone.spec.containers] == [each.env for each in before.spec.containers]
    assert changed > 200


def test_a_lone_limit_becomes_the_request():
    assert first(patched(pod(container(cpu="/0.5"))))["resources"] == resources("0.5", "128Mi/256Mi")


def test_a_lone_pod_level_limit_leaves_both_requests_that_it_stood_for():
    result = patched(
        pod(container(cpu="", memory=""), resources=resources("/2", "/1Gi")), "rules: {cpuLimit: {guaranteed: remove}}"
    )
    assert result["spec"]["resources"] == resources("2", "1Gi/1Gi")


def test_unknown_fields_survive():
    strange = container(future={"a": [1]}, env=[{"name": "JAVA_TOOL_OPTIONS", "value": "-ea", "future": 1}])
    strange["resources"]["claims"] = [{"name": "gpu"}]
    result = patched(pod(strange, future=True) | {"future": 2})
    assert (result["future"], result["spec"]["future"], first(result)["future"]) == (2, True, {"a": [1]})
    assert (first(result)["env"][0]["future"], first(result)["resources"]["claims"]) == (1, [{"name": "gpu"}])


def test_the_records_format_is_stable_and_holds_no_env_value():
    env = [limit_ref("CORES"), {"name": "JAVA_TOOL_OPTIONS", "value": "-Dpassword=hunter2"}]
    manifest = pod(container(image="golang", memory="", env=env))
    result = patched(manifest, "rules: {requests: {defaults: {memory: 64Mi}}}")
    assert result["metadata"]["annotations"][RECORD_ANNOTATION] == RECORD_VERSION_1
    stored = from_builtins(result, Pod)
    assert as_submitted(stored, read_record(stored)).spec == from_builtins(manifest, Pod).spec


def test_the_first_record_of_a_value_wins():
    once = patched(pod())
    first(once)["resources"]["limits"]["cpu"] = "1"
    assert read_record(from_builtins(patched(once), Pod)).containers["app"].limits == {"cpu": 500}


@pytest.mark.parametrize(
    "junk", ["", "[]", '{"version":2}', '{"version":1,"pod":{"limits":{"cpu":"x"}}}', '{"a":' * 9999], ids=len
)
def test_a_junk_record_is_replaced_and_grants_nothing(junk):
    assert patched(pod(metadata={"annotations": {RECORD_ANNOTATION: junk}})) == patched(pod())
