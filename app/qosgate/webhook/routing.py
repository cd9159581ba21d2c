"""Tells the chart's five webhooks apart, which share two paths."""

from qosgate.kube.workloads import is_workload
from qosgate.webhook.handler import Handler, allow
from qosgate.webhook.mutate import mutate_pod
from qosgate.webhook.policy_edits import check_policy_edit
from qosgate.webhook.reapply import reapply_pod
from qosgate.webhook.review import Outline, Request
from qosgate.webhook.validate import validate_pod
from qosgate.webhook.workloads import warn_about_workload

ENDPOINTS = ("mutate", "validate")

# By endpoint, operation and subresource.
_POD_HANDLERS: dict[tuple[str, str, str], Handler] = {
    ("mutate", "CREATE", ""): mutate_pod,
    ("mutate", "UPDATE", "resize"): mutate_pod,
    ("mutate", "UPDATE", ""): reapply_pod,
    ("validate", "CREATE", ""): validate_pod,
    ("validate", "UPDATE", "resize"): validate_pod,
}


def handler_for(endpoint: str, request: Request[Outline]) -> Handler:
    group, kind = request.kind.group, request.kind.kind
    if request.object is None:
        return allow
    if (group, kind) == ("", "Pod"):
        return _POD_HANDLERS.get((endpoint, request.operation, request.sub_resource), allow)
    if endpoint != "validate" or request.sub_resource:
        return allow
    if (group, kind) == ("", "ConfigMap"):
        return check_policy_edit
    return warn_about_workload if is_workload(group, kind) else allow
