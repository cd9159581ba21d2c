"""Only some QoS classes may be allowed.

Reads resources.requests and resources.limits, of containers and of the pod.
"""

from qosgate.pods.qos import deciding_block, qos_class
from qosgate.policy.evaluation import Evaluation

_HOW_TO_BECOME = {
    "Burstable": "set a request, and not every request equal to its limit",
    "Guaranteed": "give every container CPU and memory limits equal to its requests",
    "BestEffort": "remove all CPU and memory requests and limits",
}


def qos(evaluation: Evaluation) -> None:
    rule, whole = evaluation.rules.qos, evaluation.pod_level
    if whole is not None and not whole.requests:
        text = "it is empty, which Kubernetes 1.34 takes for BestEffort whatever the containers say; remove it"
        if not evaluation.waived("qos", whole, "an empty block"):
            evaluation.report("qos", "warned", "empty-pod-resources", whole, text, None)
    # A resize cannot change the class.
    if len(set(rule.allowed)) == len(_HOW_TO_BECOME) or evaluation.previous is not None:
        return
    if (actual := qos_class(evaluation.blocks)) not in rule.allowed:
        cause = deciding_block(evaluation.blocks)
        problem = f"QoS class {actual}" + (f" (decided by {cause.title})" if cause else "")
        target = next(each for each in _HOW_TO_BECOME if each in rule.allowed)
        remedy = f"only {' or '.join(rule.allowed)} is allowed, so {_HOW_TO_BECOME[target]}"
        evaluation.object_to("qos", "allowed", rule.action, "not-allowed", None, problem, remedy)
