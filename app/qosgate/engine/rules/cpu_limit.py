"""A CPU limit freezes a container many times a second, even on an idle node. Remove, raise, forbid or require it."""

from collections.abc import Iterator, Sequence

from qosgate.engine.facts import Facts
from qosgate.engine.reasons import Reason
from qosgate.engine.rules.results import Proposal, Violation, missing
from qosgate.formats.text import quoted
from qosgate.kube.blocks import Block, containers_without
from qosgate.kube.limitrange import supplier_of_limit
from qosgate.kube.pod import CPU
from qosgate.policy.schema import Rules


def propose(rules: Rules, blocks: Sequence[Block]) -> Iterator[Proposal]:
    if rules.cpu_limit.action == "remove":
        yield Proposal("action", "limits", CPU, {block.name: None for block in blocks if block.limits.get(CPU)})
    elif rules.cpu_limit.action == "raise":
        above = rules.cpu_limit.ceiling.above
        yield Proposal(
            "action", "limits", CPU, {each.name: above(old) for each in blocks if (old := each.limits.get(CPU))}
        )


def check(rules: Rules, blocks: Sequence[Block], facts: Facts) -> Iterator[Violation]:
    if rules.cpu_limit.action == "require":
        for block in containers_without(blocks, "limits", CPU):
            yield missing("action", "deny", block, "limits", CPU)
    elif rules.cpu_limit.action == "forbid":
        for block in blocks:
            if limit := block.limits.get(CPU):
                explanation = Reason.FORBIDDEN.explain(limit=limit)
                if supplier := supplier_of_limit(block, CPU, facts.limit_ranges.value):
                    explanation = Reason.FORBIDDEN_DEFAULT.explain(limit=limit, name=quoted(supplier.metadata.name))
                yield Violation("action", "deny", block, explanation, ("limits", CPU))
