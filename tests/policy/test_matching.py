from datetime import UTC, datetime

import pytest

from tests.builders import container, decide, patched, pod, reasons


@pytest.mark.parametrize(
    ("match", "applies"),
    [
        ("{}", True),
        ("{namespaces: [sh*]}", True),
        ("{namespaces: [sho]}", False),
        ("{namespaces: []}", False),
        ("{namespaceSelector: {matchLabels: {tier: gold}}}", True),
        ("{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}}", True),
        ("{podSelector: {matchLabels: {tier: gold}}}", False),
        ("{podSelector: {matchExpressions: [{key: app, operator: In, values: [web, api]}]}}", True),
        ("{podSelector: {matchExpressions: [{key: app, operator: In, values: [api]}]}}", False),
        ("{podSelector: {matchExpressions: [{key: app, operator: NotIn, values: [api]}]}}", True),
        ("{podSelector: {matchExpressions: [{key: app, operator: NotIn, values: [web]}]}}", False),
        ("{podSelector: {matchExpressions: [{key: other, operator: NotIn, values: [web]}]}}", True),
        ("{podSelector: {matchExpressions: [{key: app, operator: Exists}]}}", True),
        ("{podSelector: {matchExpressions: [{key: app, operator: DoesNotExist}]}}", False),
        ("{priorityClasses: [high]}", True),
        ("{namespaces: [shop], priorityClasses: [low]}", False),
    ],
)
def test_an_override_applies_only_where_its_match_holds(match, applies):
    manifest = pod(metadata={"labels": {"app": "web"}}, priorityClassName="high")
    decision = decide(manifest, f"overrides: [{{match: {match}, mode: enforce}}]", labels={"tier": "gold"})
    assert decision.mode == ("enforce" if applies else "audit")


def test_overrides_merge_maps_replace_lists_and_reset_on_null():
    applied = decide(
        pod(),
        """
        mode: warn
        rules:
          requests: {missing: deny, defaults: {cpu: 50m, memory: 64Mi}}
          cpuLimit: {owners: [A.b], guaranteed: remove}
        overrides:
          - rules: {requests: {defaults: {cpu: 100m}}, cpuLimit: {owners: [C.d]}}
          - rules: {requests: {missing: null, defaults: {cpu: 200m}}}
        """,
    ).policy
    requests, cpu_limit = applied.rules.requests, applied.rules.cpu_limit
    assert (applied.mode, requests.missing, requests.defaults.cpu.text) == ("warn", "warn", "200m")
    assert (requests.defaults.memory.text, cpu_limit.owners, cpu_limit.guaranteed) == ("64Mi", ["C.d"], "remove")


def test_overrides_that_conflict_only_together_stop_the_patch_but_not_a_denial():
    policy = """
    rules: {bounds: {cpu: {maxRequest: 100m}}}
    overrides:
      - {name: a, rules: {memoryLimit: {missing: fromRequest}}}
      - {name: b, rules: {requests: {defaults: {memory: 64Mi}}}}
    """
    decision = decide(pod(), policy)
    assert patched(pod(), policy) == pod()
    assert reasons(decision, "warned") == [(None, "conflict")]
    assert reasons(decision, "denied") == [("app", "out-of-bounds")]


@pytest.mark.parametrize(
    ("now", "outcome"),
    [(datetime(2027, 2, 28, 23, 59, 59, tzinfo=UTC), "exempt"), (datetime(2027, 3, 1, tzinfo=UTC), "changed")],
)
def test_an_exemption_ends_at_midnight_utc(now, outcome):
    decision = decide(pod(), "exemptions: [{rules: [cpuLimit], expires: 2027-03-01}]", now=now)
    assert decision.findings[0].outcome == outcome


@pytest.mark.parametrize("match", ["{containers: [prox*]}", "{images: ['*/envoy:*']}"])
def test_an_exemption_can_pick_containers_and_waives_only_its_rules(match):
    manifest = pod(container(), container("proxy", memory="", image="mesh.example/envoy:1"))
    decision = decide(manifest, f"exemptions: [{{name: mesh, match: {match}, rules: [cpuLimit, requests]}}]")
    assert reasons(decision, "exempt") == [("proxy", "exemption")] * 2
    assert reasons(decision, "warned") == [("proxy", "missing")]
    assert ("app", "removed") in reasons(decision, "changed")


def test_excluded_namespaces_are_reported_as_exempt():
    decision = decide(pod(namespace="kube-system"), "rules: {cpuLimit: {action: forbid}}")
    assert [(each.outcome, each.reason.code) for each in decision.findings] == [("exempt", "excluded-namespace")]
