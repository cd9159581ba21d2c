"""A new rule that raises a limit gets every safeguard of a removal, with no other change."""

import pytest

from qosgate.engine.rules import RULES, Rule
from qosgate.engine.rules.results import Proposal
from qosgate.kube.pod import Pod, from_builtins
from qosgate.kube.quantity import Quantity
from qosgate.patching.record import read_record
from tests.builders import (
    PRIVILEGED,
    container,
    cpu_max,
    decide,
    env_of,
    first,
    limit_ref,
    patched,
    pod,
    quota,
    reasons,
    shown,
)

POLICY = "rules: {cpuLimit: {action: ignore}}"


@pytest.fixture(autouse=True)
def doubling():
    def propose(_, blocks):
        yield Proposal("action", "limits", "cpu", {each.name: Quantity(2 * each.limits["cpu"]) for each in blocks})

    RULES.append(Rule("cpuLimit", propose=propose))
    yield
    RULES.pop()


def test_a_raised_limit_is_pinned_and_recorded():
    result = patched(pod(container(env=[limit_ref("CORES", divisor="1m")])), POLICY)
    assert first(result)["resources"]["limits"]["cpu"] == "1"
    assert (shown(result), env_of(first(result))) == ({"app": cpu_max(0.5)}, {"CORES": "500"})
    assert read_record(from_builtins(result, Pod)).cpu_limits() == {"app": 500}


def test_a_request_that_came_from_the_limit_does_not_rise_with_it():
    assert first(patched(pod(container(cpu="/500m")), POLICY))["resources"]["requests"]["cpu"] == "500m"


@pytest.mark.parametrize(
    ("manifest", "objects", "reason"),
    [
        (pod(container(cpu="/500m", memory="/1Gi")), [], "guaranteed"),
        (pod(metadata={"annotations": {"qosgate.io/keep-cpu-limit": "a test"}}), [], "opt-out"),
        (pod(), [quota("limits.cpu")], "quota"),
        (pod(container(**PRIVILEGED)), [], "cannot-pin"),
    ],
)
def test_what_keeps_a_limit_from_going_keeps_it_from_rising(manifest, objects, reason):
    decision = decide(manifest, POLICY, *objects)
    assert (decision.changes, reasons(decision, "kept")) == ((), [("app", reason)])
