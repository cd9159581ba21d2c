"""Each thing that a rule does is waived by that rule's exemption, for the blocks that it picks, and by no other."""

import pytest

from tests.builders import container, decide, limit_ref, patched, pod, reasons, resources

RULES = ["requests", "memoryLimit", "cpuLimit", "runtimes", "bounds", "qos"]
CASES = {
    "a default request": ("requests", "requests: {missing: ignore, defaults: {cpu: 50m}}", "", "/1Gi"),
    "a missing request": ("requests", "requests: {missing: deny}", "", "/1Gi"),
    "an added memory limit": ("memoryLimit", "memoryLimit: {missing: fromRequest}", "1", "1Gi"),
    "a raised memory request": ("memoryLimit", "memoryLimit: {equalsRequest: raiseRequest}", "1", "1G/1Gi"),
    "a missing memory limit": ("memoryLimit", "memoryLimit: {missing: deny}", "1", "1Gi"),
    "an unequal memory request": ("memoryLimit", "memoryLimit: {equalsRequest: deny}", "1", "1G/1Gi"),
    "a removed CPU limit": ("cpuLimit", "runtimes: {pin: false}", "1/2", "/1Gi"),
    "a forbidden CPU limit": ("cpuLimit", "cpuLimit: {action: forbid}", "1/2", "/1Gi"),
    "a required CPU limit": ("cpuLimit", "cpuLimit: {action: require}", "1", "/1Gi"),
    "a bound": ("bounds", "bounds: {cpu: {maxRequest: 500m}}", "1", "/1Gi"),
}


def exempting(rules, settings="", match="{}"):
    return f"rules: {{{settings}}}\nexemptions: [{{rules: [{', '.join(rules)}], match: {match}}}]"


@pytest.mark.parametrize(("rule", "settings", "cpu", "memory"), CASES.values(), ids=CASES)
class TestOneRule:
    def test_its_exemption_leaves_the_pod_as_it_came(self, rule, settings, cpu, memory):
        decision = decide(pod(container(cpu=cpu, memory=memory)), exempting([rule], settings))
        assert [(each.rule, each.outcome) for each in decision.findings] == [(rule, "exempt")]
        assert not decision.changes

    def test_no_other_rules_exemption_does(self, rule, settings, cpu, memory):
        manifest, others = pod(container(cpu=cpu, memory=memory)), [each for each in RULES if each != rule]
        expected = decide(manifest, f"rules: {{{settings}}}").findings
        assert [each.rule for each in expected] == [rule]
        assert decide(manifest, exempting(others, settings)).findings == expected

    @pytest.mark.parametrize(("picked", "other"), ["ab", "ba"])
    def test_a_containers_exemption_covers_no_neighbour(self, rule, settings, cpu, memory, picked, other):
        manifest = pod(container("a", cpu, memory), container("b", cpu, memory))
        findings = decide(manifest, exempting([rule], settings, f"{{containers: [{picked}]}}")).findings
        assert {each.container: each.outcome == "exempt" for each in findings} == {picked: True, other: False}


@pytest.mark.parametrize("match", ["{containers: ['*']}", "{images: ['*']}"])
@pytest.mark.parametrize(
    ("rule", "settings"), [("cpuLimit", "cpuLimit: {action: forbid}"), ("bounds", "bounds: {cpu: {maxRequest: 1m}}")]
)
def test_a_containers_exemption_does_not_cover_the_pod_level_block(rule, settings, match):
    manifest = pod(resources=resources("1/2"))
    assert [each.container for each in decide(manifest, exempting([rule], settings, match)).denials] == [None]
    assert not decide(manifest, exempting([rule], settings)).denials


def test_containers_and_images_must_both_match():
    manifest = pod(container("a", image="x"), container("b", image="x"), container("ab", image="y"))
    decision = decide(manifest, exempting(["cpuLimit"], match="{containers: [a*], images: [x]}"))
    assert reasons(decision, "exempt") == [("a", "exemption")]


def test_an_exemption_from_runtimes_removes_the_limit_and_pins_nothing():
    result = patched(pod(container("a"), container("b")), exempting(["runtimes"], match="{containers: [a]}"))
    exempt, pinned = result["spec"]["containers"]
    assert exempt == container("a", cpu="250m")
    assert pinned != container("b", cpu="250m")


def test_an_exemption_from_runtimes_waives_an_unknown_runtime():
    decision = decide(pod(), exempting(["runtimes"], "runtimes: {unknown: keepLimit}"))
    assert (reasons(decision, "changed"), reasons(decision, "kept")) == ([("app", "removed")], [])


def test_an_exemption_from_runtimes_keeps_a_limit_that_env_reads():
    decision = decide(pod(container(env=[limit_ref("CORES")])), exempting(["runtimes"]))
    assert (reasons(decision, "kept"), list(decision.changes)) == ([("app", "limit-is-read")], [])


def test_a_containers_exemption_from_bounds_lets_its_value_be_added():
    settings = "bounds: {memory: {maxLimit: 2Gi}}, memoryLimit: {missing: fromRequest}"
    manifest = pod(container("a", "1", "4Gi"), container("b", "1", "4Gi"))
    decision = decide(manifest, exempting(["bounds"], settings, "{containers: [a]}"))
    assert (reasons(decision, "changed"), reasons(decision, "kept")) == ([("a", "added")], [("b", "own-rules")])


@pytest.mark.parametrize("glob", ["[ab]pp", "a?p", "*", "[!x]*"])
def test_every_kind_of_glob_picks_a_container(glob):
    decision = decide(pod(), exempting(["cpuLimit"], match=f"{{containers: ['{glob}']}}"))
    assert reasons(decision, "exempt") == [("app", "exemption")]


def test_an_exemption_waives_the_qos_rule():
    decision = decide(pod(container(cpu="1")), exempting(["qos"], "qos: {allowed: [Guaranteed]}"))
    assert [(each.rule, each.outcome) for each in decision.findings] == [("qos", "exempt")]


@pytest.mark.parametrize(
    ("waived", "settings"), [("bounds", "bounds: {memory: {maxLimit: 2Gi}}"), ("qos", "qos: {allowed: [Burstable]}")]
)
def test_a_waived_rule_does_not_hold_back_an_added_value(waived, settings):
    settings += ", memoryLimit: {missing: fromRequest}, cpuLimit: {action: ignore}"
    decision = decide(pod(container(cpu="1/1", memory="4Gi")), exempting([waived], settings))
    assert reasons(decision, "changed") == [("app", "added")]
