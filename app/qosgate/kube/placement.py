"""Which nodes a pod may land on, by its node name, selector, required affinity and tolerations."""

import re
from typing import NamedTuple, Self

from qosgate.kube.node import FARGATE_LABEL, VIRTUAL_KUBELET_LABEL, VIRTUAL_KUBELET_TAINTS, Node, Taint
from qosgate.kube.pod import NodeRequirement, NodeTerm, Pod, PodSpec, Toleration

# A node sheds these by itself, and a pod that is waiting then lands on it.
_PASSING_TAINT = re.compile(
    r"node\.kubernetes\.io/(not-ready|network-unavailable|.*-pressure)|node\.cloudprovider\.kubernetes\.io/uninitialized"
    r"|karpenter\.sh/unregistered|(startup|ignore)-taint\..*|.*/agent-not-ready"
)
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Placement(NamedTuple):
    """Most of a cluster's pods share one, so it makes a good key."""

    node_name: str
    selector: tuple[tuple[str, str], ...]
    terms: tuple[NodeTerm, ...]
    tolerations: tuple[Toleration, ...]

    @classmethod
    def of(cls, spec: PodSpec) -> Self:
        affinity = spec.affinity and spec.affinity.node_affinity
        required = affinity and affinity.required_during_scheduling_ignored_during_execution
        terms = required.node_selector_terms if required else ()
        return cls(spec.node_name, tuple(spec.node_selector.items()), terms, spec.tolerations)

    @property
    def named_nodes(self) -> set[str] | None:
        """The only candidates, where the pod names them as a DaemonSet's does."""
        if self.node_name:
            return {self.node_name}
        named = [next((each for each in term.match_fields if each.operator == "In"), None) for term in self.terms]
        return {name for each in named if each for name in each.values} if named and all(named) else None

    @property
    def size(self) -> int:
        """Roughly the work of trying one node."""
        requirements = [each for term in self.terms for each in (*term.match_expressions, *term.match_fields)]
        values = sum(len(each.values) for each in requirements) // 50
        return 1 + len(self.selector) + len(self.terms) + len(requirements) + values + len(self.tolerations)

    def allows(self, node: Node) -> bool:
        if self.node_name:
            return node.metadata.name == self.node_name
        labels = node.metadata.labels
        return (
            all(labels.get(key) == value for key, value in self.selector)
            and all(self._gets_past(taint) for taint in node.spec.taints)
            and (not self.terms or any(_selects(term, node) for term in self.terms))
        )

    def contradicts(self, other: "Placement") -> bool:
        """Whether the two select different values of a label, and so share no node in any cluster."""
        theirs = dict(other.selector)
        return any(theirs.get(key, value) != value for key, value in self.selector)

    def _gets_past(self, taint: Taint) -> bool:
        if taint.effect == "PreferNoSchedule" or _PASSING_TAINT.fullmatch(taint.key):
            return True
        return any(
            each.key in ("", taint.key)
            and each.effect in ("", taint.effect)
            and (each.operator not in ("", "Equal") or each.value == taint.value)
            for each in self.tolerations
        )


def sign_of_virtual_node(pod: Pod) -> str | None:
    """What in the pod itself asks for a virtual kubelet or for Fargate."""
    spec, labels = pod.spec, pod.metadata.labels
    for toleration in spec.tolerations:
        if toleration.key in VIRTUAL_KUBELET_TAINTS:
            return f"its toleration of {toleration.key}"
    if VIRTUAL_KUBELET_LABEL in spec.node_selector.items() or FARGATE_LABEL in spec.node_selector.items():
        return "its nodeSelector"
    if spec.scheduler_name == "fargate-scheduler" or "eks.amazonaws.com/fargate-profile" in labels:
        return "its Fargate profile"
    if labels.get("alibabacloud.com/eci") == "true":
        return "its label alibabacloud.com/eci"
    return None


def _selects(term: NodeTerm, node: Node) -> bool:
    return (
        bool(term.match_expressions or term.match_fields)
        and all(_holds(each, node.metadata.labels.get(each.key)) for each in term.match_expressions)
        and all(_holds(each, node.metadata.name) for each in term.match_fields)
    )


def _holds(requirement: NodeRequirement, value: str | None) -> bool:
    match requirement.operator, requirement.values:
        case "In" | "NotIn", values:
            return (value in values) == (requirement.operator == "In")
        case "Exists" | "DoesNotExist", _:
            return (value is not None) == (requirement.operator == "Exists")
        case "Gt" | "Lt", [bound] if value and _INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound):
            return int(value) > int(bound) if requirement.operator == "Gt" else int(value) < int(bound)
    return False
