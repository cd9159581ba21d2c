"""Whatever is among the inputs and may demand a limit holds it."""

import pytest
import yaml

from qosgate.engine.cluster_quotas import ClusterQuota, ClusterQuotas
from qosgate.engine.demands import demands_of
from qosgate.kube.pod import from_builtins
from tests.builders import NEEDS_LIMITS, admission_policy, workload

PODS = "matchConstraints: {resourceRules: [{resources: [pods]}]}"
CEL = f'{PODS}, validations: [{{expression: "{NEEDS_LIMITS}"}}]'
KYVERNO, CURRENT, GATEKEEPER = "kyverno.io/v1", "policies.kyverno.io/v1", "constraints.gatekeeper.sh/v1beta1"
BUILT_IN = "admissionregistration.k8s.io/v1"


def other(api_version, kind, spec, **metadata):
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": "it", **metadata},
        "spec": yaml.safe_load(f"{{{spec}}}"),
    }


def kyverno(resources="{limits: {cpu: '?*'}}", action="Enforce", match="{kinds: [Pod]}", more="", kind="ClusterPolicy"):
    pattern = f"{{spec: {{containers: [{{resources: {resources}}}]}}}}"
    validate = f"validate: {{failureAction: {action}, message: CPU and memory limits, pattern: {pattern}}}"
    return other(KYVERNO, kind, f"rules: [{{match: {{any: [{{resources: {match}}}]}}, {validate}, {more}}}]")


def cel(expression, resources="pods"):
    spec = f'{PODS.replace("pods", resources)}, validations: [{{expression: "{expression}"}}]'
    return other(BUILT_IN, "ValidatingAdmissionPolicy", spec)


def bound(actions):
    policy, binding = admission_policy("shop", NEEDS_LIMITS, "a must")
    return [policy, binding | {"spec": binding["spec"] | {"validationActions": actions}}]


HOLDING = {
    "bound": bound(["Deny"]),
    "unbound": [cel(NEEDS_LIMITS)],
    "of deployments": [cel("variables.all.all(c, has(c.resources.limits.cpu))", "deployments")],
    "of any limit": [cel("object.spec.containers.all(c, has(c.resources.limits))")],
    "ValidatingPolicy": [other(CURRENT, "ValidatingPolicy", f"validationActions: [Deny], {CEL}", namespace="kyverno")],
    "NamespacedValidatingPolicy": [other(CURRENT, "NamespacedValidatingPolicy", CEL, namespace="shop")],
    "ClusterPolicy": [kyverno()],
    "by a pattern of names": [kyverno(match="{kinds: [Pod], namespaces: ['sh*']}")],
    "partly excluded": [kyverno(more="exclude: {any: [{resources: {namespaces: [shop], names: [db]}}]}")],
    "a default": [other(KYVERNO, "ClusterPolicy", "rules: [{mutate: {resources: {limits: {+(cpu): 100m}}}}]")],
    "a generated quota": [other(KYVERNO, "ClusterPolicy", "rules: [{generate: {spec: {hard: {limits.cpu: 4}}}}]")],
    "Gatekeeper": [other(GATEKEEPER, "K8sContainerLimits", "parameters: {cpu: 2}")],
    "a template of one's own": [
        other(GATEKEEPER, "Mine", "match: {namespaceSelector: {matchLabels: {unknown: label}}}"),
        other("templates.gatekeeper.sh/v1", "ConstraintTemplate", "rego: not c.resources.limits.cpu", name="mine"),
    ],
    "Capsule": [other("capsule.clastix.io/v1beta2", "Tenant", "resourceQuotas: {items: [{hard: {limits.cpu: 8}}]}")],
    "HNC": [other("hnc.x-k8s.io/v1alpha2", "HierarchicalResourceQuota", "hard: {limits.cpu: 8}", namespace="above")],
}
NOT_HOLDING = {
    "only audited": bound(["Audit", "Warn"]),
    "for another namespace": admission_policy("billing", NEEDS_LIMITS, "a must"),
    "of requests": [cel("'cpu' in c.resources.requests && has(c.resources.limits.memory)")],
    "of quotas": [cel("has(object.spec.hard['limits.cpu'])", "resourcequotas")],
    "another namespace's own": [other(CURRENT, "NamespacedValidatingPolicy", CEL, namespace="billing")],
    "Kyverno's audit": [kyverno(action="Audit")],
    "Kyverno's best practice": [kyverno("{requests: {cpu: '?*', memory: '?*'}, limits: {memory: '?*'}}")],
    "excluded": [kyverno(more="exclude: {any: [{resources: {namespaces: [shop]}}]}")],
    "Gatekeeper's dry run": [other(GATEKEEPER, "K8sContainerLimits", "enforcementAction: dryrun")],
    "memory only": [other(GATEKEEPER, "K8sRequiredResources", "parameters: {limits: [memory], requests: [cpu]}")],
    "replicas": [other(GATEKEEPER, "K8sReplicaLimits", "")],
    "a quota for another": [other("example.com/v1", "Team", "hard: {limits.cpu: 8}", namespace="billing")],
    "nonsense": [other(KYVERNO, "ClusterPolicy", "rules: [7, {match: 7, validate: [limits, cpu]}]")],
}


@pytest.mark.parametrize("case", HOLDING | NOT_HOLDING)
def test_what_may_demand_a_limit(case):
    found = [each for each in demands_of((HOLDING | NOT_HOLDING)[case]) if each.may_apply("shop", None)]
    assert bool(found) == (case in HOLDING)


@pytest.mark.parametrize(
    ("selector", "members", "labels", "covers"),
    [
        ({"labels": {"matchLabels": {"team": "a"}}}, [], {"team": "a"}, True),
        ({"labels": {"matchLabels": {"team": "a"}}}, [], {"team": "b"}, False),
        ({"labels": {"matchLabels": {"team": "a"}}}, None, None, True),
        ({"labels": {"matchLabels": {"kubernetes.io/metadata.name": "billing"}}}, None, None, False),
        ({"labels": {"matchExpressions": [{"key": "team", "operator": "Exists"}]}}, [], {"team": "b"}, True),
        ({"annotations": {"openshift.io/requester": "a"}}, ["shop"], {}, True),
        ({"annotations": {"openshift.io/requester": "a"}}, ["billing"], {}, False),
        ({"annotations": {"openshift.io/requester": "a"}}, None, {}, True),
    ],
)
def test_whom_a_cluster_quota_covers(selector, members, labels, covers):
    status = None if members is None else {"namespaces": [{"namespace": each} for each in members]}
    stored = from_builtins({"metadata": {"name": "it"}, "spec": {"selector": selector}, "status": status}, ClusterQuota)
    assert len(ClusterQuotas([stored]).covering("shop", labels)) == covers


@pytest.mark.parametrize("is_built", [False, True])
@pytest.mark.parametrize(
    ("case", "holder"),
    [
        ("fix-ignores-policy", 'ValidatingAdmissionPolicy "need-limits"'),
        ("cluster-quota-in-repo", 'ClusterResourceQuota "retail"'),
    ],
)
def test_fix_keeps_the_limit_and_names_what_holds_it(tree, qosgate, case, holder, is_built):
    tree(case=case)
    if is_built:
        tree({"kustomization.yaml": {"resources": sorted(tree.texts())}})
    before = tree.texts()
    assert holder in qosgate("fix", ".", "--unblock").stderr
    assert tree.texts() == before


def test_a_policy_that_cannot_be_read_holds_every_folder(tree, qosgate):
    tree({"apps/api.yaml": workload("Deployment"), "infra/policy.yaml": f"{yaml.safe_dump(kyverno())}\t["})
    assert "may demand CPU limits" in qosgate("fix", ".").stderr
    assert b"cpu: 500m" in tree.texts()["apps/api.yaml"]


@pytest.mark.parametrize(("namespace", "is_fixed"), [("research", True), ("shop", False)])
def test_a_tree_that_is_not_built_keeps_its_bases_namespace(tree, qosgate, namespace, is_fixed):
    tree({"team/kustomization.yaml": {"namespace": namespace, "resources": ["quota.yaml"]}}, "unbuilt-quota")
    assert f"Fixed {is_fixed:d} of 1" in qosgate("fix", ".").stderr


@pytest.mark.parametrize(
    ("header", "is_fixed"),
    [
        ("---\n# This manifest was generated by flux. DO NOT EDIT.\n", False),
        ("# Copyright\r\n\r\n# Code generated by a tool; do not modify.\r\n", False),
        ("# Edit this as you like.\n", True),
    ],
)
def test_a_file_that_says_not_to_edit_it_is_left(tree, qosgate, header, is_fixed):
    text = header + yaml.safe_dump(workload("Deployment")) + "# Do not edit the line above.\n"
    tree({"gotk-components.yaml": text})
    assert f"Fixed {is_fixed:d} of 1" in qosgate("fix", ".").stderr
    assert "Fixed 1 of 1" in qosgate("fix", "-", stdin=text).stderr


def test_a_limit_under_another_key_is_named(tree, qosgate):
    tree(case="limit-under-other-key")
    assert "unjudged flat-key.yaml:13: the CPU limit of 1500m" in qosgate("check", ".").stdout
