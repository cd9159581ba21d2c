"""The policy in force: the last good one that its file or ConfigMap held."""

import asyncio
from collections.abc import Callable
from pathlib import Path

import structlog

from qosgate.client.api import Collection
from qosgate.client.watch import Watch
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
        self._wanted: asyncio.Queue[Callable[[], Policy]] = asyncio.Queue(1)

    def load_file(self, path: Path) -> None:
        self._ask_for(lambda: load_policy(path.read_bytes()))

    def watch_configmap(self, namespace: str, name: str) -> Watch[ConfigMap]:
        seen: list[dict[str, str] | None] = []

        def load(data: dict[str, str] | None) -> Policy:
            if data is None:
                raise FileNotFoundError(f"ConfigMap {namespace}/{name} does not exist.")
            return policy_in_configmap(data)

        def reload() -> None:
            configmap = watch.get(namespace, name)
            data = configmap.data if configmap else None
            if seen == [data]:
                return
            seen[:] = [data]
            self._ask_for(lambda: load(data))

        self.configmap = namespace, name
        watch = Watch(Collection("v1", "configmaps", namespace, name), ConfigMap, reload)
        return watch

    async def run(self) -> None:
        """Loads on a thread, since a long policy takes a second, and the last one can answer meanwhile."""
        while True:
            try:
                policy = await asyncio.to_thread(await self._wanted.get())
            except (PolicyError, OSError) as error:
                self.problem = str(error)
                self.load_errors += 1
                log.error("policy refused", error=self.problem, inForce=self.policy and self.policy.hash)
            else:
                self.policy, self.problem = policy, ""
                log.info("policy loaded", policy=policy.hash, mode=policy.document.mode)

    def _ask_for(self, load: Callable[[], Policy]) -> None:
        """It takes the place of one that has not been started on."""
        if self._wanted.full():
            self._wanted.get_nowait()
        self._wanted.put_nowait(load)
