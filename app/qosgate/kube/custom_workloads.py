"""The custom resources that have an ordinary pod template."""

from typing import Any, NamedTuple

from qosgate.kube.pod import OwnerReference, Pod
from qosgate.kube.workloads import pod_from_template

KNATIVE = "serving.knative.dev"

_KRUISE = "apps.kruise.io"
_TEMPLATE = ("spec", "template")


class CustomTemplate(NamedTuple):
    path: tuple[str, ...]
    maker: str
    """The kind that makes its pods."""
    maker_group: str = ""
    """Where that is not one of Kubernetes' own, or Argo's Rollout."""

    def pod(self, name: str, template: Any) -> Pod:
        if not self.maker_group:
            return pod_from_template(self.maker, name, template)
        pod = pod_from_template("Pod", name, template)
        pod.metadata.owner_references = [OwnerReference(f"{self.maker_group}/v1", self.maker, name, True)]
        return pod


CUSTOM_TEMPLATES: dict[tuple[str, str], list[CustomTemplate]] = {
    ("argoproj.io", "Rollout"): [CustomTemplate(_TEMPLATE, "Rollout")],
    (KNATIVE, "Service"): [CustomTemplate(_TEMPLATE, "Deployment")],
    (KNATIVE, "Configuration"): [CustomTemplate(_TEMPLATE, "Deployment")],
    ("keda.sh", "ScaledJob"): [CustomTemplate(("spec", "jobTargetRef", "template"), "Job")],
    ("apps.openshift.io", "DeploymentConfig"): [CustomTemplate(_TEMPLATE, "ReplicationController")],
    ("", "DeploymentConfig"): [CustomTemplate(_TEMPLATE, "ReplicationController")],
    **{
        (_KRUISE, kind): [CustomTemplate(_TEMPLATE, kind, _KRUISE)]
        for kind in ("CloneSet", "StatefulSet", "DaemonSet", "BroadcastJob")
    },
    (_KRUISE, "AdvancedCronJob"): [
        CustomTemplate((*_TEMPLATE, "jobTemplate", *_TEMPLATE), "CronJob"),
        CustomTemplate((*_TEMPLATE, "broadcastJobTemplate", *_TEMPLATE), "BroadcastJob", _KRUISE),
    ],
}
"""By group and kind."""
