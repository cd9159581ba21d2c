"""Memory cannot be taken back the way CPU can, so it does need a limit.

Reads resources.requests.memory and resources.limits.memory, of containers and of the pod.
"""

from qosgate.pods.pod import MEMORY
from qosgate.policy.evaluation import Evaluation
from qosgate.policy.guards import add_where_harmless


def memory_limit(evaluation: Evaluation) -> None:
    # Raising comes first: it lowers the pod's limit-to-request ratio, which can make room for a new limit.
    _equals_request(evaluation)
    _missing(evaluation)


def _equals_request(evaluation: Evaluation) -> None:
    action = evaluation.rules.memory_limit.equals_request
    if action == "ignore":
        return
    unequal = {
        block: limit
        for block in evaluation.blocks
        if (limit := block.limits.get(MEMORY)) and limit != block.requests[MEMORY]
    }
    if action == "raiseRequest":
        if evaluation.previous is None:
            add_where_harmless(evaluation, "memoryLimit", "equalsRequest", "requests", MEMORY, unequal)
            return
        action = "warn"  # A resize is not undone behind the caller's back.
    for block, limit in unequal.items():
        problem = f"memory request {block.requests[MEMORY]} below its limit {limit}"
        evaluation.object_to("memoryLimit", "equalsRequest", action, "unequal", block, problem, "make them equal")


def _missing(evaluation: Evaluation) -> None:
    action = evaluation.rules.memory_limit.missing
    if action == "ignore" or (evaluation.pod_level and evaluation.pod_level.limits.get(MEMORY)):
        return
    lacking = [block for block in evaluation.containers if not block.limits.get(MEMORY)]
    if action == "fromRequest":
        wanted = {block: request for block in lacking if (request := block.requests.get(MEMORY))}
        add_where_harmless(evaluation, "memoryLimit", "missing", "limits", MEMORY, wanted)
        action, lacking = "warn", [block for block in lacking if block not in wanted]
    for block in lacking:
        problem = "a memory limit of 0" if MEMORY in block.limits else "no memory limit"
        evaluation.object_to("memoryLimit", "missing", action, "missing", block, problem, "set resources.limits.memory")
