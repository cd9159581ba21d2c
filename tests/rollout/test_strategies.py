import pytest

from qosgate.kube.controllers import Controller
from qosgate.kube.pod import encode_json, from_builtins, json_decoder
from qosgate.kube.running import RunningPod
from qosgate.kube.symptoms import symptoms_of
from qosgate.preview.census import Census
from qosgate.rollout.budgets import DisruptionBudget, budgets_of
from qosgate.rollout.strategies import disruption_of
from tests.builders import pod, workload


def rolling(**update):
    return {"type": "RollingUpdate", "rollingUpdate": update}


@pytest.mark.parametrize(
    ("kind", "replicas", "strategy", "claim", "down", "downtime"),
    [
        ("Deployment", 1, rolling(), None, 0, None),
        ("Deployment", 7, rolling(), None, 1, None),
        ("Deployment", 1, rolling(maxSurge=0), None, 1, "its only pod"),
        ("Deployment", 1, rolling(maxUnavailable=1), None, 1, "its only pod"),
        ("Deployment", 3, rolling(maxSurge="0%", maxUnavailable="10%"), None, 1, None),
        ("Deployment", 4, rolling(maxUnavailable="100%"), None, 4, "all its pods"),
        ("Deployment", 4, {"type": "Recreate"}, None, 4, "Recreate"),
        ("Deployment", 1, rolling(), "once", 1, "only one node"),
        ("Deployment", 1, rolling(), "many", 0, None),
        ("StatefulSet", 1, rolling(), None, 1, "its only pod"),
        ("StatefulSet", 3, rolling(), "once", 1, None),
        ("StatefulSet", 3, rolling(maxUnavailable="70%"), None, 3, "all its pods"),
        ("StatefulSet", 3, {"type": "Recreate"}, None, 3, "Recreate"),
        ("StatefulSet", 3, {"type": "SomethingNew"}, None, 3, "SomethingNew"),
        ("DaemonSet", 1, rolling(), None, 1, "its only pod"),
        ("DaemonSet", 1, rolling(maxSurge=1, maxUnavailable=0), None, 0, None),
        ("DaemonSet", 11, rolling(maxUnavailable="10%"), None, 2, None),
        ("Rollout", 1, {"canary": {"maxUnavailable": 0}}, None, 1, "its only pod"),
        ("Rollout", 8, {"canary": {}}, None, 2, None),
    ],
)
def test_what_a_restart_would_take_down(kind, replicas, strategy, claim, down, downtime):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}] if claim else []
    manifest = workload(kind, volumes=volumes) | {"status": {"desiredNumberScheduled": replicas}}
    manifest["spec"] |= {
        "replicas": replicas,
        "strategy" if kind in ("Deployment", "Rollout") else "updateStrategy": strategy,
    }
    [live] = Census([json_decoder(Controller)(encode_json(manifest))], []).workloads
    found = disruption_of(live, ["many"])
    assert (found.down, downtime in found.downtime if downtime else found.downtime) == (down, downtime and True)


@pytest.mark.parametrize(
    ("spec", "members", "needed"),
    [
        ({"selector": {"matchLabels": {"app": "db"}}, "maxUnavailable": 1}, "ab", 2),
        ({"selector": {"matchLabels": {"app": "db"}}, "minAvailable": "50%"}, "ab", 2),
        ({"selector": {}, "maxUnavailable": "30%"}, "abc", 2),
        ({"selector": {"matchExpressions": [{"key": "app", "operator": "DoesNotExist"}]}, "minAvailable": 1}, "c", 1),
        ({"minAvailable": 0}, "", 0),
    ],
)
def test_a_budget_counts_the_pod_that_is_missing_too(spec, members, needed):
    pods = {"a": ("StatefulSet/db", {"app": "db"}), "b": ("StatefulSet/db", {"app": "db"}), "c": ("Pod/c", {})}
    [budget] = budgets_of(
        [from_builtins({"metadata": {}, "spec": spec}, DisruptionBudget)], pods, {"StatefulSet/db": 3}
    )
    assert ("".join(budget.pods), budget.needed) == (members, needed)


@pytest.mark.parametrize(
    ("state", "last", "kind", "is_down"),
    [
        ({"running": {}}, None, None, None),
        ({"waiting": {"reason": "ContainerCreating"}}, None, None, None),
        ({"terminated": {"exitCode": 0, "reason": "Completed"}}, None, None, None),
        ({"running": {}}, {"exitCode": 1}, "crash", False),
        ({"running": {}}, {"exitCode": 137, "reason": "OOMKilled"}, "grave", False),
        ({"waiting": {"reason": "CrashLoopBackOff"}}, {"exitCode": 1}, "grave", True),
        ({"waiting": {"reason": "RunContainerError"}}, None, "grave", True),
        ({"waiting": {"reason": "ImagePullBackOff"}}, None, "unrelated", True),
    ],
)
def test_what_a_containers_status_shows(state, last, kind, is_down):
    status = {"name": "app", "state": state, "lastState": {"terminated": last}, "restartCount": int(bool(last))}
    found = symptoms_of(from_builtins(pod() | {"status": {"containerStatuses": [status]}}, RunningPod))
    assert [(each.kind, each.is_down) for each in found] == ([(kind, is_down)] if kind else [])
