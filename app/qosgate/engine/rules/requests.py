"""Every container should request CPU and memory: without a limit, the request is all that protects it."""

from collections.abc import Iterator, Sequence

from qosgate.engine.facts import Facts
from qosgate.engine.rules.results import Proposal, Violation, missing
from qosgate.kube.blocks import Block, containers_without
from qosgate.kube.pod import COMPUTE_RESOURCES
from qosgate.policy.schema import RequestsRule


def propose(settings: RequestsRule, blocks: Sequence[Block]) -> Iterator[Proposal]:
    for resource in COMPUTE_RESOURCES:
        if default := getattr(settings.defaults, resource):
            values = {block.name: default for block in containers_without(blocks, "requests", resource)}
            yield Proposal(f"defaults.{resource}", "requests", resource, values)


def check(settings: RequestsRule, blocks: Sequence[Block], facts: Facts) -> Iterator[Violation]:
    if settings.missing != "ignore":
        for resource in COMPUTE_RESOURCES:
            for block in containers_without(blocks, "requests", resource):
                yield missing("missing", settings.missing, block, "requests", resource)
