"""A pod in a namespace that the watch has not delivered."""

import json

import pytest

from qosgate.engine.facts import Fact, Facts
from qosgate.kube.namespace import NAME_LABEL
from qosgate.policy.loading import load_policy
from qosgate.webhook.handler import Context
from qosgate.webhook.mutate import mutate_pod
from qosgate.webhook.review import Review, ReviewError
from qosgate.webhook.validate import validate_pod
from tests.builders import NOW, pod, review

FORBID = "rules: {cpuLimit: {action: forbid}}"
GOLD = "namespaceSelector: {matchLabels: {tier: gold}}"


def call(handler, policy):
    context = Context(load_policy(policy.encode()), None, Facts("shop", Fact(None, "it is new")), NOW)
    return handler(Review(json.dumps(review(pod())).encode()), context).answer


def selector(key, operator, *values):
    return f"namespaceSelector: {{matchExpressions: [{{key: {key}, operator: {operator}, values: {list(values)}}}]}}"


@pytest.mark.parametrize(
    "policy",
    [
        pytest.param(f"{FORBID}\noverrides: [{{match: {{{GOLD}}}, mode: enforce}}]", id="mode"),
        pytest.param(f"mode: enforce\noverrides: [{{match: {{{GOLD}}}, {FORBID}}}]", id="rule"),
        pytest.param(f"mode: enforce\n{FORBID}\nexemptions: [{{match: {{{GOLD}}}, rules: [cpuLimit]}}]", id="waiver"),
        pytest.param(f"{FORBID}\noverrides: [{{match: {{{selector('a', 'Exists')}}}, mode: enforce}}]", id="exists"),
        pytest.param(
            f"{FORBID}\noverrides: [{{match: {{{selector('a', 'NotIn', 'b')}}}, mode: enforce}}]", id="not in"
        ),
        pytest.param(
            f"overrides: [{{match: {{{GOLD}}}, mode: enforce}}, {{match: {{{selector('a', 'Exists')}}}, {FORBID}}}]",
            id="two labels together",
        ),
        pytest.param(
            "overrides:" + "".join(f"\n- match: {{{selector(f'k{n}', 'Exists')}}}" for n in range(40)),
            id="too many to try",
        ),
    ],
)
def test_the_call_fails_where_a_label_could_change_the_verdict(policy):
    with pytest.raises(ReviewError, match='has not seen namespace "shop"') as failure:
        call(validate_pod, policy)
    assert failure.value.status == 503
    assert call(mutate_pod, policy).patch is None


@pytest.mark.parametrize(
    ("policy", "allowed"),
    [
        (f"overrides: [{{match: {{{GOLD}}}, mode: enforce}}]", True),
        (f"{FORBID}\noverrides: [{{match: {{{GOLD}, namespaces: [other]}}, mode: enforce}}]", True),
        (f"{FORBID}\noverrides: [{{match: {{{GOLD}, podSelector: {{matchLabels: {{a: b}}}}}}, mode: enforce}}]", True),
        (f"mode: enforce\n{FORBID}\nexemptions: [{{match: {{{GOLD}}}, rules: [bounds]}}]", False),
        (
            f"{FORBID}\noverrides: [{{match: {{{selector(NAME_LABEL, 'In', 'shop')}}}, mode: enforce}}]",
            False,
        ),
    ],
)
def test_a_review_is_answered_where_no_label_could_change_the_answer(policy, allowed):
    assert call(validate_pod, policy).allowed == allowed
