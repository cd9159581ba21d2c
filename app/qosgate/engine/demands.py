"""Other admission policies and tenancy tools that may demand a CPU limit.

No policy is run here. One counts if it can refuse or change a pod or a workload, and its text speaks of CPU limits.
Where its scope cannot be told, it is taken to cover the namespace, since a wrong yes only keeps a limit.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from qosgate.formats.text import quoted
from qosgate.policy.selectors import may_select_namespace

Manifest = Mapping[str, Any]

POLICY_GROUPS = frozenset(
    ["admissionregistration.k8s.io", "kyverno.io", "policies.kyverno.io"]
    + [f"{each}.gatekeeper.sh" for each in ("constraints", "templates", "mutations")]
)
STOCK_CONSTRAINTS = ("K8sContainerLimits", "K8sContainerRatios", "K8sRequiredResources")

_STOCK_ENDINGS = tuple(each.removeprefix("K8s") for each in STOCK_CONSTRAINTS)  # Azure Policy renames them.
_CPU_REQUEST = re.compile(r"requests\W{1,6}cpu|cpu\W{1,3}in [\w.?]*requests")
_ANY_LIMIT = re.compile(r"resources\W{1,6}limits")
_OTHER_RESOURCE = re.compile("memory|storage|gpu")
_QUOTA_OR_RANGE = re.compile(r"\.hard\.limits\.cpu |\.limits\.(max|default|maxLimitRequestRatio)\.cpu ")
_PODS = re.compile(r"(?i)\bpods?\b")
_WORKLOADS = re.compile(r"(?i)\*|\b(pod|deployment|(stateful|daemon|replica)set|(cron)?job|rollout)s?\b")
_NAME = re.compile(r"[a-z0-9-]+")


class Demand(NamedTuple):
    title: str
    """Its kind and name."""
    selectors: tuple[Any, ...] = ()
    """Of namespaces, as they are written. All have to match."""
    only: tuple[str, ...] = ()
    """Patterns of namespaces' names. With none, it is for every namespace."""
    excluded: tuple[str, ...] = ()
    judges_pods: bool = False
    """Then a pod's dry run shows what it really demands. Otherwise it may judge only the workload."""

    def may_apply(self, namespace: str, labels: Mapping[str, str] | None) -> bool:
        if any(fnmatchcase(namespace, each) for each in self.excluded):
            return False
        if self.only and not any(fnmatchcase(namespace, each) for each in self.only):
            return False
        return all(may_select_namespace(each, namespace, labels) for each in self.selectors)


def demands_of(manifests: Iterable[Manifest]) -> list[Demand]:
    """They are read together, since a binding or a constraint says whether and where a policy holds."""
    objects, found = list(manifests), list[Demand]()
    templates = {_name(each) for each in objects if each["kind"] == "ConstraintTemplate" and speaks_of_limits(each)}
    for each in objects:
        group, kind = group_of(each), str(each["kind"])
        if group == "constraints.gatekeeper.sh":
            found += _constraint(each, has_template=kind.lower() in templates)
        elif group == "kyverno.io" and kind in ("ClusterPolicy", "Policy"):
            found += _kyverno_rules(each)
        elif kind.endswith(("ValidatingAdmissionPolicy", "ValidatingPolicy")):
            found += _validating_policy(each, objects)
        elif kind.endswith(("MutatingAdmissionPolicy", "MutatingPolicy", "Assign")) and speaks_of_limits(each):
            found.append(Demand(_title(each), only=_own_namespace(each)))
        if makes_quota_or_range(each):
            # A HierarchicalResourceQuota reaches the namespaces below its own, which it does not name.
            is_local = _own_namespace(each) and kind != "HierarchicalResourceQuota"
            named = set(_NAME.findall(_flat(each))) if is_local else ()
            found.append(Demand(_title(each), only=tuple(sorted(named))))
    return found


def group_of(manifest: Manifest) -> str:
    return str(manifest.get("apiVersion")).rpartition("/")[0]


def speaks_of_limits(policy: Manifest) -> bool:
    return _names_cpu_limits(policy.get("spec"))


def makes_quota_or_range(manifest: Manifest) -> bool:
    """Whether a ResourceQuota or LimitRange that needs limits is written inside it, as in a Capsule Tenant."""
    return bool(_QUOTA_OR_RANGE.search(_flat(manifest.get("spec"))))


def _validating_policy(policy: Manifest, objects: list[Manifest]) -> Iterator[Demand]:
    spec = _mapping(policy, "spec")
    match = _mapping(spec, "matchConstraints")
    rules = _flat(match.get("resourceRules"))
    if not (_names_cpu_limits([spec.get("variables"), spec.get("validations")]) and _WORKLOADS.search(rules)):
        return
    bindings = [
        _mapping(each, "spec")
        for each in objects
        if each["kind"] == f"{policy['kind']}Binding" and _mapping(each, "spec").get("policyName") == _name(policy)
    ]
    # Kyverno's are their own bindings. A built-in policy with none may be bound somewhere that was not read.
    for binding in bindings or [spec]:
        if "Deny" in str(binding.get("validationActions") or "Deny"):
            selectors = match.get("namespaceSelector"), _mapping(binding, "matchResources").get("namespaceSelector")
            yield Demand(_title(policy), selectors, _own_namespace(policy), judges_pods=bool(_PODS.search(rules)))


def _kyverno_rules(policy: Manifest) -> Iterator[Demand]:
    spec = _mapping(policy, "spec")
    for rule in _mappings(spec.get("rules")):
        validate = _mapping(rule, "validate")
        action = validate.get("failureAction") or spec.get("validationFailureAction")
        actions = [action, validate.get("failureActionOverrides"), spec.get("validationFailureActionOverrides")]
        checks = [validate if "enforce" in str(actions).lower() else None, rule.get("mutate")]
        matches, excludes = (_kyverno_filters(_mapping(rule, key)) for key in ("match", "exclude"))
        kinds = _flat([each.get("kinds") for each in matches])
        if not (_names_cpu_limits(checks) and _WORKLOADS.search(kinds or "*")):
            continue
        listed = [_texts(each.get("namespaces")) for each in matches]
        only = sum(listed, ()) if all(listed) else ()
        # An exclusion that also names anything else leaves some of the namespace's pods in.
        whole = [each for each in excludes if each.keys() == {"namespaces"} and "all" not in _mapping(rule, "exclude")]
        excluded = sum((_texts(each["namespaces"]) for each in whole), ())
        yield Demand(_title(policy), (), _own_namespace(policy) or only, excluded, bool(_PODS.search(kinds)))


def _kyverno_filters(match: Manifest) -> list[Manifest]:
    entries = [*_mappings(match.get("any")), *_mappings(match.get("all"))] or [match]
    return [_mapping(each, "resources") if each.keys() == {"resources"} else each for each in entries]


def _constraint(constraint: Manifest, *, has_template: bool) -> Iterator[Demand]:
    spec = _mapping(constraint, "spec")
    match, parameters = _mapping(spec, "match"), _mapping(spec, "parameters")
    if spec.get("enforcementAction") in ("dryrun", "warn"):
        return
    if not (has_template or constraint["kind"].endswith(_STOCK_ENDINGS)):
        return
    # These are how the stock templates are told to leave CPU limits alone.
    is_about_others = constraint["kind"] == "K8sRequiredResources" and "cpu" not in _texts(parameters.get("limits"))
    if is_about_others or str(parameters.get("cpu")) == "-1":
        return
    kinds = _flat(match.get("kinds")) or "Pod"
    if _WORKLOADS.search(kinds):
        only, excluded = _texts(match.get("namespaces")), _texts(match.get("excludedNamespaces"))
        yield Demand(_title(constraint), (match.get("namespaceSelector"),), only, excluded, bool(_PODS.search(kinds)))


def _names_cpu_limits(checks: Any) -> bool:
    """Also limits as a whole, since a container's only limit may be that of its CPU."""
    text = _CPU_REQUEST.sub("", _flat(checks).lower())
    if "limits" in text and "cpu" in text:
        return True
    return bool(_ANY_LIMIT.search(text)) and not _OTHER_RESOURCE.search(text)


def _flat(value: Any, path: str = "") -> str:
    """A line for each value, with the last of its path, so that a pattern reads as an expression does."""
    if isinstance(value, dict):
        inner = [(key, item) for key, item in value.items() if key not in ("message", "messageExpression")]
        return "".join(_flat(item, f"{path[-80:]}.{key}") for key, item in inner)
    if isinstance(value, list):
        return "".join(_flat(item, path) for item in value)
    return "" if value is None else f"{path} {value}\n"


def _mapping(holder: Manifest, key: str) -> Manifest:
    return value if isinstance(value := holder.get(key), dict) else {}


def _mappings(value: Any) -> list[Manifest]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(str, value)) if isinstance(value, list) else ()


def _name(manifest: Manifest) -> str:
    return str(_mapping(manifest, "metadata").get("name"))


def _title(manifest: Manifest) -> str:
    return f"{manifest['kind']!s:.60} {quoted(_name(manifest))}"


def _own_namespace(manifest: Manifest) -> tuple[str, ...]:
    """Kustomize gives a namespace to every kind that it does not know, so a cluster-wide one may have it too."""
    kind, namespace = str(manifest["kind"]), _mapping(manifest, "metadata").get("namespace")
    is_cluster_wide = kind.startswith(("Cluster", "Validating", "Mutating")) or kind in ("Assign", "Tenant")
    return (str(namespace),) if namespace and not is_cluster_wide else ()
