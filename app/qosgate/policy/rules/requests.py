"""Every container should request CPU and memory: without a limit, the request is all that protects it.

Reads resources.requests and resources.limits, of containers and of the pod.
"""

from qosgate.pods.pod import COMPUTE_RESOURCES
from qosgate.policy.decision import RESOURCE_NAMES
from qosgate.policy.evaluation import Evaluation
from qosgate.policy.guards import add_where_harmless


def requests(evaluation: Evaluation) -> None:
    rule = evaluation.rules.requests
    for resource in COMPUTE_RESOURCES:
        if evaluation.pod_level and evaluation.pod_level.requests.get(resource):
            continue
        lacking = [block for block in evaluation.containers if not block.requests.get(resource)]
        if lacking and (default := getattr(rule.defaults, resource)):
            wanted = dict.fromkeys(lacking, default)
            add_where_harmless(evaluation, "requests", f"defaults.{resource}", "requests", resource, wanted)
        for block in lacking:
            if rule.missing != "ignore" and not block.requests.get(resource):
                name = RESOURCE_NAMES[resource]
                problem = f"a {name} request of 0" if resource in block.requests else f"no {name} request"
                remedy = f"set resources.requests.{resource}"
                evaluation.object_to("requests", "missing", rule.missing, "missing", block, problem, remedy)
