"""The nodes and their probes' results, kept current by two watches."""

import asyncio
from collections import Counter

from qosgate.client.api import Collection
from qosgate.client.watch import Watch
from qosgate.cluster.probes import Probe, probes_in
from qosgate.engine.fleet import Fleet, Proof
from qosgate.kube.node import Node

NODES = Collection("v1", "nodes")


class NodeCache:
    def __init__(self, probe_namespace: str) -> None:
        self.changed = asyncio.Event()
        self.node_watch = Watch(NODES, Node, self._forget)
        self.probe_watch = Watch(probes_in(probe_namespace), Probe, self._note_results)
        self._proofs: dict[str, Proof] = {}
        self._fleet: Fleet | None = None
        self._last_fleet = Fleet((), {})

    @property
    def fleet(self) -> Fleet:
        if self._fleet is None:
            nodes = self.node_watch.all()
            kinds = {node.kind for node in nodes}
            proofs = self._proofs | self._results()
            self._proofs = {kind: proof for kind, proof in self._proofs.items() if kind in kinds}
            self._fleet = self._last_fleet = Fleet(nodes, proofs)
        return self._fleet

    def count_by_state(self) -> Counter[str]:
        """As of the last review or round of probing, since the metrics' thread must not rebuild the fleet."""
        counts = Counter[str]()
        for proof, nodes in self._last_fleet.by_proof.items():
            counts[proof.state] += len(nodes)
        return counts

    def _results(self) -> dict[str, Proof]:
        """A result outlives its pod, which goes whenever its node does, until the next pod has one."""
        proofs = {probe.kind: probe.proof() for probe in self.probe_watch.all()}
        return {kind: proof for kind, proof in proofs.items() if proof.state != "unproven" or kind not in self._proofs}

    def _note_results(self) -> None:
        self._proofs |= {kind: proof for kind, proof in self._results().items() if proof.state != "unproven"}
        self._forget()

    def _forget(self) -> None:
        self._fleet = None
        self.changed.set()
