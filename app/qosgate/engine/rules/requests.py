"""Every container should request CPU and memory: without a limit, the request is all that protects it."""

from collections.abc import Iterator, Sequence

from qosgate.engine.facts import Facts
from qosgate.engine.rules.results import Proposal, Violation, missing
from qosgate.kube.blocks import Block, containers_without
from qosgate.kube.pod import COMPUTE_RESOURCES
from qosgate.policy.schema import Rules


def propose(rules: Rules, blocks: Sequence[Block]) -> Iterator[Proposal]:
    for resource in COMPUTE_RESOURCES:
        if default := getattr(rules.requests.defaults, resource):
            values = {block.name: default for block in containers_without(blocks, "requests", resource)}
            yield Proposal(f"defaults.{resource}", "requests", resource, values)


def check(rules: Rules, blocks: Sequence[Block], facts: Facts) -> Iterator[Violation]:
    if rules.requests.missing != "ignore":
        for resource in COMPUTE_RESOURCES:
            for block in containers_without(blocks, "requests", resource):
                yield missing("missing", rules.requests.missing, block, "requests", resource)
