import json
from random import Random

import pytest

from qosgate.engine.stage import Stage
from qosgate.kube.blocks import blocks_of
from qosgate.kube.pod import Pod, from_builtins
from qosgate.patching.patch import creation_patch
from qosgate.patching.record import RECORD_ANNOTATION, read_record
from qosgate.patching.undo import as_submitted, with_recorded_changes
from tests.builders import FIRST_RELEASE_POD, PRIVILEGED, container, decide, first, limit_ref, patched, pod, resources
from tests.generators import random_constraints, random_pod, random_rules


def values(blocks):
    return [(block.name, block.requests, block.limits) for block in blocks]


def changes_in(decision):
    return sorted(each.message for each in decision.findings if each.outcome == "changed")


def test_the_patch_is_narrow():
    manifest, key = pod(), "qosgate.io/cpu-max-500m"
    record = '{"version":1,"containers":{"app":{"limits":{"cpu":"500m"},"mount":""}}}'
    mount = {"name": "qosgate-cpu", "mountPath": "/sys/fs/cgroup/cpu.max", "subPath": "500m", "readOnly": True}
    item = {"path": "500m", "fieldRef": {"fieldPath": f"metadata.annotations['{key}']"}}
    assert creation_patch(from_builtins(manifest, Pod), decide(manifest)) == [
        {"op": "remove", "path": "/spec/containers/0/resources/limits/cpu"},
        {"op": "add", "path": "/spec/containers/0/volumeMounts", "value": [mount]},
        {"op": "add", "path": "/spec/volumes", "value": [{"name": "qosgate-cpu", "downwardAPI": {"items": [item]}}]},
        {"op": "add", "path": "/metadata/annotations", "value": {key: "50000 100000\n", RECORD_ANNOTATION: record}},
    ]


def test_a_patch_applies_gives_the_decided_pod_can_be_undone_and_is_final():
    random, changed = Random(2), 0
    for _ in range(1500):
        manifest, constraints = random_pod(random), random_constraints(random)
        policy = json.dumps({"rules": random_rules(random)})
        decision, result = decide(manifest, policy, *constraints), patched(manifest, policy, *constraints)
        again = decide(result, policy, *constraints)
        if '"Container"' in json.dumps(constraints):
            continue  # The server fills those in, so a real one is asked in test_no_harm.
        assert (values(again.after), list(again.changes)) == (values(decision.after), []), (manifest, policy)
        final = decide(result, policy.replace("{", '{"mode": "enforce", ', 1), *constraints, stage=Stage.VALIDATION)
        if not again.is_invalid:
            assert final.findings == again.findings
        if decision.changes and not constraints:
            changed += 1
            before, after = from_builtins(manifest, Pod), from_builtins(result, Pod)
            told = with_recorded_changes(final, read_record(after))
            assert (told.qos_before, told.qos_after) == (decision.qos_before, decision.qos_after)
            assert changes_in(told) == changes_in(decision)
            undone = as_submitted(after, read_record(after))
            assert values(blocks_of(undone.spec)) == values(blocks_of(before.spec))
            for part in ("env", "volume_mounts"):
                old, new = ([getattr(each, part) for each in one.spec.containers] for one in (before, undone))
                assert new == old
            assert undone.spec.volumes == before.spec.volumes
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


def test_a_record_of_the_first_release_opens_whole():
    env = [limit_ref("CORES", divisor="0"), {"name": "JAVA_TOOL_OPTIONS", "value": "-ea"}]
    stored = from_builtins(FIRST_RELEASE_POD, Pod)
    assert as_submitted(stored, read_record(stored)).spec == from_builtins(pod(container(memory="", env=env)), Pod).spec
    assert read_record(stored).text() == FIRST_RELEASE_POD["metadata"]["annotations"][RECORD_ANNOTATION]


def test_the_record_holds_none_of_a_teams_env_values():
    java = container(env=[{"name": "JAVA_TOOL_OPTIONS", "value": "-Dpassword=hunter2"}], **PRIVILEGED)
    result = patched(pod(java, metadata={"annotations": {"qosgate.io/runtime": "jvm"}}))
    assert result["metadata"]["annotations"][RECORD_ANNOTATION] == (
        '{"version":1,"containers":{"app":{"limits":{"cpu":"500m"},'
        '"env":{"JAVA_TOOL_OPTIONS":{"prefix":"-XX:ActiveProcessorCount=1 "}}}}}'
    )


def test_the_first_record_of_a_value_wins():
    once = patched(pod())
    first(once)["resources"]["limits"]["cpu"] = "1"
    assert read_record(from_builtins(patched(once), Pod)).containers["app"].limits == {"cpu": 500}


@pytest.mark.parametrize(
    "junk", ["", "[]", '{"version":2}', '{"version":1,"pod":{"limits":{"cpu":"x"}}}', '{"a":' * 9999], ids=len
)
def test_a_junk_record_is_replaced_and_grants_nothing(junk):
    assert patched(pod(metadata={"annotations": {RECORD_ANNOTATION: junk}})) == patched(pod())
