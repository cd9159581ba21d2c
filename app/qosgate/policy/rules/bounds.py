"""Requests and limits, where they are set, stay within a range.

Reads resources.requests and resources.limits, of containers and of the pod.
"""

from qosgate.policy.breaches import new_breaches
from qosgate.policy.decision import RESOURCE_NAMES
from qosgate.policy.evaluation import Evaluation


def bounds(evaluation: Evaluation) -> None:
    rule = evaluation.rules.bounds
    for resource, allowed in rule.by_resource():
        for block in evaluation.blocks if allowed.model_fields_set else ():
            # A pod that is already out of bounds may be resized towards them.
            running = evaluation.previous.get(block.name) if evaluation.previous else None
            for key, _, problem, remedy in new_breaches(allowed, resource, block, running):
                problem = f"{RESOURCE_NAMES[resource]} {problem}"
                evaluation.object_to(
                    "bounds", f"{resource}.{key}", rule.action, "out-of-bounds", block, problem, remedy
                )
