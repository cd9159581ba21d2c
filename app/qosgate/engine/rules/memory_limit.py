"""Memory cannot be taken back the way CPU can, so it does need a limit."""

from collections.abc import Iterator, Sequence

from qosgate.engine.facts import Facts
from qosgate.engine.reasons import Reason
from qosgate.engine.rules.results import Proposal, Violation, missing
from qosgate.kube.blocks import Block, containers_without
from qosgate.kube.pod import MEMORY
from qosgate.policy.schema import Rules


def propose(rules: Rules, blocks: Sequence[Block]) -> Iterator[Proposal]:
    # Raising comes first: it lowers the pod's limit-to-request ratio, which can make room for a new limit.
    if rules.memory_limit.equals_request == "raiseRequest":
        raised = {block.name: block.limits[MEMORY] for block in _unequal(blocks)}
        yield Proposal("equalsRequest", "requests", MEMORY, raised)
    if rules.memory_limit.missing == "fromRequest":
        unlimited = containers_without(blocks, "limits", MEMORY)
        added = {block.name: request for block in unlimited if (request := block.requests.get(MEMORY))}
        yield Proposal("missing", "limits", MEMORY, added)


def check(rules: Rules, blocks: Sequence[Block], facts: Facts) -> Iterator[Violation]:
    if rules.memory_limit.equals_request in ("warn", "deny"):
        for block in _unequal(blocks):
            request, limit = block.requests[MEMORY], block.limits[MEMORY]
            explanation = Reason.UNEQUAL.explain(request=request, limit=limit)
            yield Violation(
                "equalsRequest",
                rules.memory_limit.equals_request,
                block,
                explanation,
                ("limits", MEMORY),
                limit - request,
            )
    if rules.memory_limit.missing != "ignore":
        for block in containers_without(blocks, "limits", MEMORY):
            if rules.memory_limit.missing != "fromRequest":
                yield missing("missing", rules.memory_limit.missing, block, "limits", MEMORY)
            elif not block.requests.get(MEMORY):
                yield missing("missing", "warn", block, "limits", MEMORY)


def _unequal(blocks: Sequence[Block]) -> list[Block]:
    return [block for block in blocks if (limit := block.limits.get(MEMORY)) and limit != block.requests.get(MEMORY)]
