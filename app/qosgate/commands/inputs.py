"""What every command is given: where the policy and the cluster are, and how to keep the user informed."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from qosgate.commands.errors import CommandError
from qosgate.commands.policies import read_policy, stored_policy
from qosgate.engine.facts import Surroundings
from qosgate.policy.matching import Policy

# The cluster's client takes longer to import than most files take to check, so it is imported where it is used.
if TYPE_CHECKING:
    from qosgate.cluster.client import Client
    from qosgate.cluster.reading import Progress

T = TypeVar("T")


@dataclass(frozen=True)
class Inputs:
    policy_file: Path | None = None
    policy_configmap: tuple[str, str] | None = None
    namespace: str | None = None
    kubeconfig: str | None = None
    context: str | None = None
    note: Callable[[str], None] = lambda _: None
    progress: Callable[[str], AbstractContextManager["Progress"]] = lambda _: nullcontext(lambda *_: None)

    @property
    def kubectl(self) -> list[str]:
        """The start of a command that reaches the same cluster."""
        options = {"--kubeconfig": self.kubeconfig, "--context": self.context}
        return ["kubectl", *(f"{name}={value}" for name, value in options.items() if value)]

    def in_cluster(self, work: Callable[["Client"], Awaitable[T]]) -> T:
        from qosgate.cluster.client import ClusterError, connect

        async def connected() -> T:
            async with connect(self.kubeconfig, self.context) as client:
                return await work(client)

        try:
            return asyncio.run(connected())
        except ClusterError as error:
            raise CommandError(str(error)) from None

    async def surroundings(self, client: "Client", namespaces: Iterable[str]) -> Surroundings:
        from qosgate.cluster.api_server import keeps_pod_resources, read_minor_version, warning_about
        from qosgate.cluster.reading import read_fleet, read_refusals

        fleet, minor = await read_fleet(client), await read_minor_version(client)
        if fleet is None:
            self.note("Assuming that the nodes are on cgroup v2, since no probe of an installed qosgate could be read.")
        if warning := warning_about(minor):
            self.note(warning)
        return Surroundings(fleet, await read_refusals(client, namespaces), await keeps_pod_resources(client, minor))

    async def policy(self, client: "Client") -> Policy:
        """The one that was named, or else the installed one, or else the default."""
        return (await self.policy_and_home(client))[0]

    async def policy_and_home(self, client: "Client") -> tuple[Policy, str | None]:
        """With the namespace that qosgate runs in, which the chart keeps from it."""
        from qosgate.cluster.client import Collection
        from qosgate.cluster.reading import installed_policy

        if self.policy_file and self.policy_configmap:
            raise CommandError("Pass either --policy or --policy-configmap, not both.")
        configmap = self.policy_configmap or await installed_policy(client)
        if configmap is None:
            if not self.policy_file:
                self.note("No installed policy was found, so the default is used. Pass --policy-configmap to name one.")
            return read_policy(self.policy_file), None
        home, name = configmap[0], "/".join(configmap)
        if self.policy_file:
            return read_policy(self.policy_file).excluding(home), home
        self.note(f"Using the policy in ConfigMap {name}.")
        stored = await client.call("get", Collection("v1", "configmaps", *configmap))
        return stored_policy(name, stored.get("data", {})).excluding(home), home
