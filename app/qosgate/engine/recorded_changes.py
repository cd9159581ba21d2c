"""Tells what the mutating call did, from the pod that it left. The validating call reports it in the same words."""

from collections.abc import Sequence

from msgspec.structs import replace

from qosgate.engine.changes import Change
from qosgate.engine.decision import Decision
from qosgate.engine.draft import proposed_changes
from qosgate.engine.rules import RULES
from qosgate.kube.blocks import Block, with_values
from qosgate.kube.qos import qos_class


def with_earlier_changes(decision: Decision, submitted: Sequence[Block], pins: Sequence[Change]) -> Decision:
    """A change counts if a rule proposes it for the pod as submitted, and the pod now has that value or a ceiling."""
    now = {block.name: block for block in decision.before}
    blocks = submitted
    changes: list[Change] = []
    for rule in RULES:
        for proposal in rule.propose(decision.policy.rules, blocks):
            section, resource, values = proposal.section, proposal.resource, proposal.values
            is_about_limits, made = proposal.changes_cpu_limits(blocks), {}
            for block in blocks:
                value = now[block.name].section(section).get(resource)
                if block.name not in values or value == block.section(section).get(resource):
                    continue
                if value == values[block.name] or (is_about_limits and block.name in decision.raised):
                    made[block.name] = value
            changes += proposed_changes(rule.name, proposal, made, blocks, decision.raised)
            blocks = with_values(blocks, section, resource, made)
    return replace(decision, before=tuple(submitted), qos_before=qos_class(submitted), changes=(*changes, *pins))
