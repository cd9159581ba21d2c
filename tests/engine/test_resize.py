import pytest

from qosgate.engine.stage import Stage
from tests.builders import container, decide_resize, limit_range, limit_ref, pod, quota, reasons, resources

OPTED_OUT = {"annotations": {"qosgate.io/keep-cpu-limit": "please"}}


def resize(old, new, rules, *objects, **options):
    """`old` and `new` are one container's CPU and memory."""
    running, resized = (pod(container("app", *each)) for each in (old, new))
    return decide_resize(running, resized, f"rules: {{{rules}}}", *objects, **options)


@pytest.mark.parametrize(
    ("rules", "old", "new", "outcomes"),
    [
        ("bounds: {memory: {maxRequest: 2Gi}}", "8Gi/9Gi", "8589934592/9Gi", []),
        ("bounds: {memory: {maxRequest: 2Gi}}", "8Gi/9Gi", "7Gi/9Gi", []),
        ("bounds: {memory: {maxRequest: 2Gi}}", "8Gi/9Gi", "9Gi/9Gi", ["denied"]),
        ("bounds: {memory: {maxRequest: 2Gi}}", "2Gi/9Gi", "3Gi/9Gi", ["denied"]),
        ("bounds: {memory: {minRequest: 2Gi}}", "1G/9Gi", "1Gi/9Gi", []),
        ("bounds: {memory: {minRequest: 2Gi}}", "1Gi/9Gi", "1G/9Gi", ["denied"]),
        ("bounds: {memory: {maxLimit: 2Gi}}", "1Gi/9Gi", "1Gi/8Gi", []),
        ("bounds: {memory: {maxLimit: 2Gi}}", "1Gi/8Gi", "1Gi/9Gi", ["denied"]),
        ("bounds: {memory: {maxRatio: 2}}", "1Gi/9Gi", "2Gi/9Gi", []),
        ("bounds: {memory: {maxRatio: 2}}", "2Gi/9Gi", "1Gi/9Gi", ["denied"]),
        ("memoryLimit: {equalsRequest: deny}", "1Gi/2Gi", "1073741824/2Gi", []),
        ("memoryLimit: {equalsRequest: deny}", "1Gi/4Gi", "3Gi/4Gi", []),
        ("memoryLimit: {equalsRequest: deny}", "1Gi/4Gi", "1Gi/2Gi", []),
        ("memoryLimit: {equalsRequest: deny}", "1Gi/4Gi", "1Gi/5Gi", ["denied"]),
        ("memoryLimit: {equalsRequest: raiseRequest}", "1Gi/4Gi", "3Gi/4Gi", []),
        ("memoryLimit: {equalsRequest: deny}", "3Gi/4Gi", "1Gi/4Gi", ["denied"]),
        ("memoryLimit: {equalsRequest: raiseRequest}", "1Gi/1Gi", "64Mi/1Gi", ["warned"]),
        ("memoryLimit: {missing: deny}", "1Gi", "2Gi", []),
        ("qos: {allowed: [Guaranteed]}", "1Gi/4Gi", "2Gi/4Gi", []),
    ],
)
def test_a_resize_answers_only_for_what_it_makes_worse(rules, old, new, outcomes):
    assert [each.outcome for each in resize(("1", old), ("1", new), rules).findings] == outcomes


def test_one_containers_old_violation_excuses_no_other():
    running = pod(container("a", "8"), container("b", "1"))
    decision = decide_resize(
        running, pod(container("a", "8"), container("b", "4")), "rules: {bounds: {cpu: {maxRequest: 2}}}"
    )
    assert reasons(decision, "denied") == [("b", "out-of-bounds")]


@pytest.mark.parametrize(
    ("rules", "cpu", "old", "new"),
    [
        pytest.param("requests: {defaults: {cpu: 50m}}", "", "1Gi/4Gi", "2Gi/4Gi", id="a default request"),
        pytest.param("memoryLimit: {missing: fromRequest}", "1", "1Gi", "2Gi", id="a memory limit"),
        pytest.param("memoryLimit: {equalsRequest: raiseRequest}", "1", "2Gi/4Gi", "1Gi/4Gi", id="a raised request"),
    ],
)
def test_a_resize_is_given_no_value(rules, cpu, old, new):
    decision = resize((cpu, old), (cpu, new), rules)
    assert (list(decision.changes), reasons(decision, "kept")) == ([], [])


@pytest.mark.parametrize("action", ["remove", "forbid"])
@pytest.mark.parametrize("limit", ["2", "3"])
def test_a_limit_that_the_running_pod_has_is_left_alone(action, limit):
    decision = resize(("1/2", "1Gi"), (f"1/{limit}", "2Gi"), f"cpuLimit: {{action: {action}}}")
    assert (list(decision.changes), list(decision.findings)) == ([], [])


@pytest.mark.parametrize(
    "fields", [{}, {"env": [limit_ref("CORES")]}, {"envFrom": [{"secretRef": {"name": "a"}}]}, {"image": "rabbitmq"}]
)
def test_a_new_limit_is_removed_and_nothing_is_pinned(fields):
    decision = decide_resize(pod(container(cpu="1", **fields)), pod(container(cpu="1/2", **fields)))
    assert [(each.section, each.resource, each.new) for each in decision.changes] == [("limits", "cpu", None)]
    assert [(each.rule, each.outcome) for each in decision.findings] == [("cpuLimit", "changed")]


def test_a_new_limit_that_would_make_the_pod_guaranteed_is_removed():
    assert reasons(resize(("1", "/1Gi"), ("1/1", "/1Gi"), ""), "changed") == [("app", "removed")]


@pytest.mark.parametrize(
    ("blocker", "reason"), [(quota("limits.cpu"), "quota"), (limit_range(max={"cpu": "4"}), "limit-range")]
)
def test_a_new_limit_stays_where_the_cluster_demands_one(blocker, reason):
    decision = resize(("1", "/1Gi"), ("1/2", "/1Gi"), "", blocker)
    assert (reasons(decision, "kept"), list(decision.changes)) == ([("app", reason)], [])


@pytest.mark.parametrize(("cpu", "reason"), [("250m/8", "forbidden"), ("4/2", "invalid")])
def test_a_limit_ranges_default_excuses_only_itself(cpu, reason):
    running, resized = pod(container(cpu="250m")), pod(container(cpu=cpu), metadata=OPTED_OUT)
    decision = decide_resize(running, resized, "rules: {cpuLimit: {action: forbid}}", limit_range(default={"cpu": "1"}))
    assert [reason for _, reason in reasons(decision, "denied")] == [reason]


@pytest.mark.parametrize("action", ["remove", "forbid"])
@pytest.mark.parametrize("default", ["100m", "1"])
def test_a_limit_ranges_default_is_removed_again(action, default):
    ranges = limit_range(default={"cpu": default})
    decision = resize(("250m", "1Gi"), (f"250m/{default}", "2Gi"), f"cpuLimit: {{action: {action}}}", ranges)
    assert (reasons(decision, "changed"), decision.denials) == ([("app", "removed")], [])
    assert f'limit of {default} that LimitRange "ranges" fills in' in decision.findings[0].message


def test_a_default_that_has_to_stay_is_not_denied_under_forbid():
    objects = limit_range(default={"cpu": "1"}), quota("limits.cpu")
    decision = resize(("250m", "1Gi"), ("250m/1", "2Gi"), "cpuLimit: {action: forbid}", *objects)
    assert (reasons(decision, "kept"), decision.denials) == ([("app", "quota")], [])


@pytest.mark.parametrize(("action", "outcomes"), [("ignore", []), ("require", []), ("forbid", ["denied"])])
def test_only_remove_takes_off_a_limit_that_was_asked_for(action, outcomes):
    decision = resize(("1", "/1Gi"), ("1/2", "/1Gi"), f"cpuLimit: {{action: {action}}}")
    assert [each.outcome for each in decision.findings] == outcomes


def test_a_default_stays_under_ignore():
    assert (
        resize(("1", "/1Gi"), ("1/2", "/1Gi"), "cpuLimit: {action: ignore}", limit_range(default={"cpu": "2"})).changes
        == ()
    )


def test_once_mutation_is_over_a_new_limit_is_judged_as_it_stands():
    policy = "mode: enforce\nrules: {bounds: {cpu: {maxLimit: 1}}}"
    decision = decide_resize(pod(container(cpu="1")), pod(container(cpu="1/2")), policy, stage=Stage.RESIZE_VALIDATION)
    assert [each.reason.code for each in decision.findings] == ["not-patched", "out-of-bounds"]


def test_a_new_pod_level_limit_is_judged_like_a_containers():
    running = pod(container(cpu="1"))
    decision = decide_resize(running, pod(container(cpu="1"), resources=resources("1/2")))
    assert reasons(decision, "changed") == [(None, "removed")]
