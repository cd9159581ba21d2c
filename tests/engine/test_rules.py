import json

import pytest

from qosgate.engine.stage import Stage
from qosgate.policy.loading import load_policy
from qosgate.webhook.handler import Context
from qosgate.webhook.review import Review
from qosgate.webhook.validate import validate_pod
from tests.builders import (
    NOW,
    autoscaler,
    container,
    decide,
    facts_of,
    first,
    limit_range,
    owned_by,
    patched,
    pod,
    quota,
    reasons,
    resources,
    review,
    utilization,
)

DEFAULTS = "rules: {requests: {defaults: {cpu: 50m, memory: 64Mi}}}"
RAISE = "rules: {memoryLimit: {equalsRequest: raiseRequest}}"
FROM_REQUEST = "rules: {memoryLimit: {missing: fromRequest}}"
OF_API = owned_by("apps/v1", "ReplicaSet", "api-5d8f", labels={"pod-template-hash": "5d8f"})
AVERAGE_VALUE = {
    "type": "Resource",
    "resource": {"name": "cpu", "target": {"type": "AverageValue", "averageValue": "1"}},
}
BARE_SIDECAR = container(cpu="", restartPolicy="Always")


@pytest.mark.parametrize(
    ("rules", "cpu", "memory", "message"),
    [
        ("requests: {missing: deny}", "", "1Gi", "has no CPU request. Set resources.requests.cpu"),
        ("requests: {missing: deny}", "1", "0", "a memory request of 0"),
        ("requests: {missing: deny}", "/1", "/1Gi", None),
        ("memoryLimit: {missing: deny}", "1", "0/0", "a memory limit of 0"),
        ("memoryLimit: {equalsRequest: deny}", "1", "1G/1Gi", "a memory request of 1G, below its limit of 1Gi"),
        ("memoryLimit: {equalsRequest: deny}", "1", "1024Mi/1Gi", None),
        ("memoryLimit: {equalsRequest: deny}", "1", "1Gi", None),
        ("memoryLimit: {missing: ignore}", "1", "1Gi", None),
        ("cpuLimit: {action: require}", "1", "", "has no CPU limit"),
        ("cpuLimit: {action: require}", "1/2", "", None),
        ("cpuLimit: {action: forbid}", "1/2", "", "CPU limit of 2. Remove resources.limits.cpu"),
        ("cpuLimit: {action: forbid}", "0/0", "", None),
        ("cpuLimit: {action: require}", "0/0", "", "a CPU limit of 0"),
        ("bounds: {cpu: {minRequest: 10m}}", "9m", "", "CPU request of 9m. Set it to at least 10m"),
        ("bounds: {cpu: {minRequest: 10m}}", "10m", "", None),
        ("bounds: {cpu: {minRequest: 10m}}", "0", "", None),
        ("bounds: {cpu: {maxRequest: 1}}", "1001m", "", "CPU request of 1001m"),
        ("bounds: {cpu: {maxRequest: 1}}", "1000m", "", None),
        ("bounds: {cpu: {maxRequest: 1}}", "9e999999999", "", "Set it to at most 1"),
        ("bounds: {cpu: {maxLimit: 1}}", "1/2", "", None),
        ("bounds: {memory: {maxLimit: 1G}}", "1", "/1Gi", "memory limit of 1Gi. Set it to at most 1G"),
        ("bounds: {memory: {maxLimit: 1Gi}}", "1", "1M/1024Mi", None),
        ("bounds: {memory: {maxLimit: 1G}}", "1", "1M/1000000001", "memory limit of 1000000001"),
        ("bounds: {memory: {maxRatio: 1.1}}", "1", "0/1Gi", None),
        ("bounds: {memory: {maxRatio: 1.1}}", "1", "1000M/1100M", None),
        ("bounds: {memory: {maxRatio: 1.1}}", "1", "1000M/1101M", "within 1.1 times"),
        ("qos: {allowed: [Guaranteed]}", "1", "1Gi", 'Burstable because of container "app"'),
        ("qos: {allowed: [Guaranteed]}", "1000m/1", "1024Mi/1Gi", None),
    ],
)
def test_a_broken_rule_denies_and_says_what_is_broken(rules, cpu, memory, message):
    denials = decide(pod(container(cpu=cpu, memory=memory)), f"rules: {{{rules}}}").denials
    assert [message in each.message for each in denials] == ([True] if message else [])


def test_every_kind_of_block_is_judged():
    init = [container("init"), container("side", restartPolicy="Always")]
    manifest = pod(initContainers=init, resources=resources("1/2"))
    titles = [
        each.message.split(" has ")[0] for each in decide(manifest, "rules: {cpuLimit: {action: forbid}}").denials
    ]
    assert titles == ['init container "init"', 'sidecar "side"', 'container "app"', "spec.resources"]


def test_pod_level_values_satisfy_the_containers():
    policy = "rules: {requests: {missing: deny}, memoryLimit: {missing: deny}, cpuLimit: {action: require}}"
    assert decide(pod(container(cpu="", memory=""), resources=resources("1/2", "/1Gi")), policy).findings == ()


def test_a_default_never_exceeds_a_limit():
    decision = decide(pod(container(cpu="", memory="/32Mi")), DEFAULTS)
    assert {key: value.text for key, value in decision.after[0].requests.items()} == {"cpu": "50m", "memory": "32Mi"}


def test_defaults_reach_only_the_bare_container():
    sized = container("sized", cpu="0.1", memory="1024Mi")
    result = patched(pod({"name": "bare", "image": "x"}, sized), DEFAULTS)["spec"]["containers"]
    assert result == [{"name": "bare", "image": "x", "resources": resources("50m", "64Mi")}, sized]


@pytest.mark.parametrize(
    ("policy", "before", "after"), [(RAISE, "1G/1Gi", "1Gi/1Gi"), (FROM_REQUEST, "1G", "1G/1G"), ("", "1G", "1G")]
)
def test_memory_changes_only_on_request(policy, before, after):
    assert first(patched(pod(container(cpu="1", memory=before)), policy))["resources"] == resources("1", after)


@pytest.mark.parametrize(
    ("policy", "manifest", "objects", "reason"),
    [
        (DEFAULTS, pod(container(cpu="0")), [], "zero-request"),
        (RAISE, pod(container(cpu="1", memory="0/1Gi")), [], "zero-request"),
        (DEFAULTS, pod(container(cpu=""), resources=resources(memory="1Gi")), [], "pod-level"),
        (RAISE, pod(container(cpu="1"), resources=resources(memory="200Mi")), [], "pod-level"),
        (DEFAULTS, pod(container(cpu=""), metadata=owned_by("db.example/v1", "Cluster", "db")), [], "owner"),
        (DEFAULTS, pod(container(cpu=""), metadata=OF_API), [autoscaler()], "hpa"),
        (DEFAULTS, pod(container(cpu=""), metadata=OF_API), [autoscaler(utilization("cpu", 60, "app"))], "hpa"),
        (DEFAULTS, pod(container(cpu=""), metadata=OF_API), [autoscaler(utilization("cpu", 60, "other"))], None),
        (DEFAULTS, pod(container(cpu=""), metadata=OF_API), [autoscaler(utilization("memory", 60))], None),
        (DEFAULTS, pod(container(cpu=""), metadata=OF_API), [autoscaler(target="api-5d8f")], None),
        (DEFAULTS, pod(container(cpu=""), metadata=OF_API), [autoscaler(AVERAGE_VALUE)], None),
        (DEFAULTS, pod(container("b", "1"), initContainers=[container(cpu="")], metadata=OF_API), [autoscaler()], None),
        (DEFAULTS, pod(container("b", "1"), initContainers=[BARE_SIDECAR], metadata=OF_API), [autoscaler()], "hpa"),
        (
            FROM_REQUEST,
            pod(container("app", "1", "1Gi"), metadata=OF_API),
            [autoscaler(utilization("memory", 60))],
            None,
        ),
        (RAISE, pod(container(cpu="1"), metadata=OF_API), [autoscaler(utilization("memory", 60))], "hpa"),
        (RAISE, pod(container(cpu="1")), [quota("memory")], "quota"),
        (RAISE, pod(container(cpu="1")), [quota("memory", scopes=["Terminating"])], None),
        (RAISE, pod(container(cpu="1")), [quota("cpu", name="a", scopes=["Terminating"]), quota("memory")], "quota"),
        (RAISE, pod(container(cpu="1")), [quota("memory", scopes=["NotBestEffort", "NotTerminating"])], "quota"),
        (FROM_REQUEST, pod(container("app", "1", "1Gi")), [quota("limits.memory")], None),
        (FROM_REQUEST, pod(container("app", "1", "1Gi"), resources=resources("1")), [quota("limits.memory")], "quota"),
        (DEFAULTS, pod(container(cpu="")), [quota("requests.cpu")], None),
        (
            FROM_REQUEST,
            pod(container(cpu="1", memory="1Gi")),
            [limit_range("Pod", max={"memory": "1G"})],
            "limit-range",
        ),
    ],
)
def test_added_values_are_guarded(policy, manifest, objects, reason):
    decision = decide(manifest, policy, *objects)
    assert reasons(decision, "kept") == ([("app", reason)] if reason else [])
    assert bool(decision.changes) == (reason is None)


@pytest.mark.parametrize(
    ("rules", "cpu", "memory"),
    [
        ("memoryLimit: {equalsRequest: raiseRequest}, bounds: {memory: {maxRequest: 2Gi}}", "1", "1Gi/4Gi"),
        ("memoryLimit: {missing: fromRequest}, bounds: {memory: {maxLimit: 2Gi}}", "1", "4Gi"),
        ("memoryLimit: {missing: fromRequest}, qos: {allowed: [Burstable]}, cpuLimit: {action: ignore}", "1/1", "4Gi"),
    ],
)
def test_a_pod_is_never_denied_for_our_own_change(rules, cpu, memory):
    decision = decide(pod(container(cpu=cpu, memory=memory)), f"rules: {{{rules}}}")
    assert [(each.outcome, each.reason.code) for each in decision.findings] == [("kept", "own-rules")]


def test_a_default_does_not_move_a_pod_under_another_quota():
    decision = decide(pod(container(cpu="", memory="")), DEFAULTS, quota("limits.cpu", scopes=["NotBestEffort"]))
    assert (decision.qos_after, reasons(decision, "kept")) == ("BestEffort", [("app", "quota")] * 2)


def test_an_empty_pod_level_block_is_pointed_out():
    assert reasons(decide(pod(resources={})), "warned") == [(None, "empty-pod-resources")]


def test_after_mutation_a_pod_is_judged_as_it_stands_only_in_enforce():
    rules = "\nrules: {bounds: {cpu: {maxLimit: 400m}}}"
    enforced, audited = (decide(pod(), f"mode: {mode}{rules}", stage=Stage.VALIDATION) for mode in ("enforce", "audit"))
    assert (reasons(enforced, "kept"), len(enforced.denials)) == ([("app", "not-patched")], 1)
    assert (reasons(audited, "kept"), audited.denials) == ([], [])


@pytest.mark.parametrize(
    ("rules", "cpu", "memory", "before", "after"),
    [
        ("", "1/2", "/1Gi", "Burstable", "Burstable"),
        ("", "/1", "/1Gi", "Guaranteed", "Guaranteed"),
        ("cpuLimit: {guaranteed: remove}", "/1", "/1Gi", "Guaranteed", "Burstable"),
        ("requests: {defaults: {cpu: 50m}}", "", "", "BestEffort", "Burstable"),
        ("memoryLimit: {missing: fromRequest}", "/1", "1Gi", "Burstable", "Guaranteed"),
        ("memoryLimit: {equalsRequest: raiseRequest}", "/1", "1G/1Gi", "Burstable", "Guaranteed"),
    ],
)
def test_the_class_before_and_after(rules, cpu, memory, before, after):
    decision = decide(pod(container(cpu=cpu, memory=memory)), f"rules: {{{rules}}}")
    assert (decision.qos_before, decision.qos_after) == (before, after)


@pytest.mark.parametrize(
    ("annotated", "user", "outcome"),
    [(True, "system:node:a", "exempt"), (True, "ann", "denied"), (False, "system:node:a", "denied")],
)
def test_a_mirror_pod_needs_both_its_annotation_and_a_kubelet(annotated, user, outcome):
    manifest = pod(metadata={"annotations": {"kubernetes.io/config.mirror": "1"} if annotated else {}})
    context = Context(load_policy(b"rules: {cpuLimit: {action: forbid}}"), None, facts_of("shop"), NOW)
    body = json.dumps(review(manifest, userInfo={"username": user})).encode()
    decision = validate_pod(Review(body), context).report.decision
    assert [each.outcome for each in decision.findings] == [outcome]


def test_from_request_warns_where_there_is_no_request_to_copy():
    decision = decide(pod(container(cpu="1", memory="")), "rules: {memoryLimit: {missing: fromRequest}}")
    assert [(each.rule, each.outcome) for each in decision.findings] == [
        ("requests", "warned"),
        ("memoryLimit", "warned"),
    ]


def test_from_request_never_lowers_a_limit():
    assert decide(pod(container(cpu="1", memory="1G/2G")), FROM_REQUEST).changes == ()


def test_a_value_is_not_added_once_mutation_is_over():
    decision = decide(pod(container(cpu="")), f"mode: enforce\n{DEFAULTS}", stage=Stage.VALIDATION)
    assert (reasons(decision, "kept"), decision.changes) == ([("app", "not-patched")], ())


def test_a_value_that_is_withheld_costs_its_neighbours_nothing():
    manifest = pod(container("idle", "0", "/1Gi"), container("bare", "", "/1Gi"))
    decision = decide(manifest, DEFAULTS, quota("requests.cpu"))
    assert (reasons(decision, "kept"), reasons(decision, "changed")) == (
        [("idle", "zero-request")],
        [("bare", "added")],
    )


@pytest.mark.parametrize(("final", "denials"), [(False, ["forbidden"]), (True, [])])
def test_a_limit_ranges_default_is_filled_in_only_before_the_api_server_has_done_it(final, denials):
    ranges = limit_range(default={"cpu": "1"})
    decision = decide(
        pod(container(cpu="1")),
        "rules: {cpuLimit: {action: forbid}}",
        ranges,
        stage=Stage.VALIDATION if final else Stage.CREATE,
    )
    assert [each.reason.code for each in decision.denials] == denials
    assert all('default of LimitRange "ranges"' in each.message for each in decision.denials)


def test_the_final_call_judges_a_pod_that_looks_invalid():
    decision = decide(pod(container(cpu="2/1")), "rules: {cpuLimit: {action: forbid}}", stage=Stage.VALIDATION)
    assert reasons(decision, "denied") == [("app", "forbidden")]


def test_a_decision_holds_the_resources_before_and_after():
    decision = decide(pod())
    assert [block.limits.get("cpu") for block in (*decision.before, *decision.after)] == [500, None]


def test_a_neighbour_that_a_later_change_mends_holds_no_value_back():
    manifest = pod(container("a", "1", "1Gi"), container("b", "1", "1Gi/2Gi"))
    policy = "rules: {memoryLimit: {missing: fromRequest, equalsRequest: raiseRequest}}"
    decision = decide(manifest, policy, limit_range(maxLimitRequestRatio={"memory": "4"}))
    assert reasons(decision, "changed") == [("b", "raised"), ("a", "added")]
