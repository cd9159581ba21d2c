"""The cluster's nodes, what has been proven about each kind, and which of them a pod may land on."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from qosgate.formats.text import first_few, plural, quoted
from qosgate.kube.node import Node
from qosgate.kube.placement import Placement
from qosgate.kube.pod import PodSpec
from qosgate.memo import Memo

State = Literal["v2", "v1", "failed", "unproven", "virtual", "windows"]
"""Only a node in the state "v2" has started a container with the mount, and shown it the right quota."""

_NAMES_SHOWN = 3
_MOST_STEPS = 100_000


class Proof(NamedTuple):
    """What a probe found out about one kind of node."""

    state: State
    enforces_quotas: bool = True
    detail: str = ""


class Nodes(NamedTuple):
    """Some nodes that are in one state."""

    names: str
    """Such as 'nodes "a", "b", "c" and 9 more'."""
    detail: str


class Reach(NamedTuple):
    """Where a pod may land."""

    nodes: Mapping[State, Nodes]
    enforces_quotas: bool
    """Whether any of them does."""


_NO_PROBE = Proof("unproven", detail="there is no probe pod, and qosgate's log says why")


class Fleet:
    def __init__(self, nodes: Iterable[Node], proofs: Mapping[str, Proof]) -> None:
        """`proofs` are by the kind of node."""
        self._by_name: dict[str, tuple[Node, Proof]] = {}
        self.by_proof: dict[Proof, list[Node]] = {}
        for node in nodes:
            proof = _without_probe(node) or proofs.get(node.kind, _NO_PROBE)
            self._by_name[node.metadata.name] = node, proof
            # A Fargate node is made for one pod, and takes no other.
            if not node.is_fargate:
                self.by_proof.setdefault(proof, []).append(node)
        self._reaches = Memo(self._reach)

    def proof_of(self, node: str) -> Proof | None:
        return self._by_name[node][1] if node in self._by_name else None

    def reach(self, spec: PodSpec) -> Reach:
        return self._reaches[Placement.of(spec)]

    def _reach(self, placement: Placement) -> Reach:
        candidates = self.by_proof
        if (named := placement.named_nodes) is not None:
            candidates = {}
            for node, proof in filter(None, map(self._by_name.get, named)):
                candidates.setdefault(proof, []).append(node)
        # A pod's author chooses how long its affinity is. Past the bound, the pod may land anywhere.
        is_too_long = placement.size * sum(map(len, candidates.values())) > _MOST_STEPS
        allows = None if is_too_long else placement.allows
        names: dict[State, list[str]] = {}
        details: dict[State, str] = {}
        enforces_quotas = False
        for proof, nodes in candidates.items():
            for node in filter(allows, nodes):
                names.setdefault(proof.state, []).append(node.metadata.name)
                details.setdefault(proof.state, proof.detail)
                enforces_quotas |= proof.enforces_quotas and proof.state != "windows"
                if proof.state == "v2":
                    break  # These are never named, and are most of the fleet.
        if len(names) > 1:
            names.pop("windows", None)  # A Linux image cannot run there.
        return Reach({state: Nodes(_listed(each), details[state]) for state, each in names.items()}, enforces_quotas)


def _without_probe(node: Node) -> Proof | None:
    if node.is_virtual:
        return Proof("virtual")
    return Proof("windows") if node.is_windows else None


def _listed(names: list[str]) -> str:
    return f"{plural('node', len(names))} {first_few(list(map(quoted, sorted(names))), _NAMES_SHOWN)}"
