"""The policy in force: the last good one that its file or ConfigMap held."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import structlog

from qosgate.cluster.client import Collection
from qosgate.cluster.watch import Watch
from qosgate.pods.pod import ApiStruct, Metadata
from qosgate.policy.loading import CONFIGMAP_KEY, PolicyError, load_policy, policy_in_configmap
from qosgate.policy.matching import Policy
from qosgate.webhook.answer import Answer, Status
from qosgate.webhook.review import BadReviewError, Review

_RENDERED_ANNOTATION = "qosgate.io/rendered-sha256"
_HELM_OWNS_IT = (
    "qosgate: this edit is in force, but Helm owns the ConfigMap and a rollback or a GitOps sync would undo it; "
    "copy it into the chart's values, or use existingConfigMap"
)

log = structlog.get_logger()


class ConfigMap(ApiStruct):
    metadata: Metadata
    data: dict[str, str] = {}


class PolicySource:
    def __init__(self) -> None:
        self.policy: Policy | None = None
        self.problem = ""
        """Why what the source holds now is not in force."""
        self.load_errors = 0
        self._configmap: tuple[str, str] | None = None

    def in_force(self) -> Policy:
        if self.policy is None:
            # An error rather than an answer, so that the webhook's failurePolicy decides.
            raise BadReviewError("no policy has been loaded yet", 503)
        return self.policy

    def load_file(self, path: Path) -> None:
        self._load(lambda: load_policy(path.read_bytes()))

    def watch_configmap(self, namespace: str, name: str) -> Watch[ConfigMap]:
        seen: list[dict[str, str] | None] = []

        def reload() -> None:
            configmap = watch.get(namespace, name)
            data = configmap.data if configmap else None
            if seen == [data]:
                return
            seen[:] = [data]
            if configmap is None:
                self._refuse(f"the ConfigMap {namespace}/{name} does not exist")
            else:
                self._load(lambda: policy_in_configmap(configmap.data))

        self._configmap = namespace, name
        watch = Watch(Collection("v1", "configmaps", namespace, name), ConfigMap, reload)
        return watch

    def check_edit(self, review: Review) -> Answer:
        """Refuse a bad policy at the door, so that `kubectl edit` shows the mistake."""
        answer = Answer(review.request.uid, allowed=True)
        if (review.request.namespace, review.request.name) != self._configmap:
            return answer
        request = review.read_as(ConfigMap)
        new, old = request.object, request.old_object
        if new is None or (old is not None and old.data == new.data):
            return answer
        try:
            policy_in_configmap(new.data)
        except PolicyError as error:
            lines = [f"{CONFIGMAP_KEY} is not a valid policy:", *map(str, error.mistakes)]
            return Answer(request.uid, allowed=False, status=Status("\n  - ".join(lines)))
        rendered = new.metadata.annotations.get(_RENDERED_ANNOTATION)
        if rendered and rendered != hashlib.sha256(new.data[CONFIGMAP_KEY].encode()).hexdigest():
            answer.warnings = [_HELM_OWNS_IT]
        return answer

    def _load(self, load: Callable[[], Policy]) -> None:
        try:
            policy = load()
        except (PolicyError, OSError) as error:
            self._refuse(str(error))
            return
        self.policy, self.problem = policy, ""
        log.info("policy loaded", policy=policy.hash, mode=policy.document.mode)

    def _refuse(self, problem: str) -> None:
        self.problem = problem
        self.load_errors += 1
        log.error("policy refused", error=problem, inForce=self.policy and self.policy.hash)
