"""The policy in force: the last good one that its file or ConfigMap held."""

from collections.abc import Callable
from pathlib import Path

import structlog

from qosgate.cluster.client import Collection
from qosgate.cluster.watch import Watch
from qosgate.kube.configmap import ConfigMap
from qosgate.policy.loading import PolicyError, load_policy, policy_in_configmap
from qosgate.policy.matching import Policy

log = structlog.get_logger()


class PolicyStore:
    def __init__(self) -> None:
        self.policy: Policy | None = None
        self.problem = ""
        """Why what the source holds now is not in force."""
        self.load_errors = 0
        self.configmap: tuple[str, str] | None = None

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
                self._refuse(f"ConfigMap {namespace}/{name} does not exist.")
            else:
                self._load(lambda: policy_in_configmap(configmap.data))

        self.configmap = namespace, name
        watch = Watch(Collection("v1", "configmaps", namespace, name), ConfigMap, reload)
        return watch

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
