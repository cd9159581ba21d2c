"""What the commands judge: a policy, and workloads from files or from a cluster."""

import asyncio
import gc
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from qosgate.cli.exits import fail, namespaced, note
from qosgate.cli.policy import read_policy
from qosgate.manifests.inventory import Inventory, Place, take_inventory
from qosgate.pods.namespace import Constraint, Namespace, Surroundings
from qosgate.policy.loading import PolicyError, policy_in_configmap
from qosgate.policy.matching import Policy
from qosgate.policy.preview import Preview, preview

if TYPE_CHECKING:
    from qosgate.cluster.client import Client
    from qosgate.cluster.reading import Progress

T = TypeVar("T")


@dataclass(frozen=True)
class Inputs:
    policy_file: Path | None
    policy_configmap: str | None
    namespace: str | None
    kubeconfig: str | None
    context: str | None

    @property
    def kubectl(self) -> list[str]:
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
            fail(str(error))

    async def policy(self, client: "Client") -> Policy:
        """The one that was named, or else the installed one, or else the default."""
        return (await self.policy_and_home(client))[0]

    async def policy_and_home(self, client: "Client") -> tuple[Policy, str | None]:
        """With the namespace that qosgate runs in, which the chart keeps from it."""
        from qosgate.cluster.reading import installed_policy

        if self.policy_file and self.policy_configmap:
            fail("give either --policy or --policy-configmap")
        configmap = namespaced(self.policy_configmap, "--policy-configmap") or await installed_policy(client)
        if configmap is None:
            if not self.policy_file:
                note("using the default policy, as no installed one was found; --policy-configmap names one")
            return read_policy(self.policy_file), None
        policy = read_policy(self.policy_file) if self.policy_file else await _stored_policy(client, configmap)
        return policy.excluding(configmap[0]), configmap[0]

    def judge_files(self, paths: list[str], use_cluster: bool) -> tuple[Inventory, list[tuple[Preview, Place]]]:
        async def with_cluster(client: "Client") -> tuple[Policy, Inventory, list[Constraint]]:
            from qosgate.cluster.reading import read_constraints

            inventory = take_inventory(paths, self.namespace or client.default_namespace)
            namespaces = sorted({workload.namespace for workload, _ in inventory.workloads})
            return await self.policy(client), inventory, await read_constraints(client, namespaces)

        gc.disable()  # Parsed files hold no cycles, and looking for some would take a third of the time.
        if use_cluster or self.kubeconfig or self.context or self.policy_configmap:
            policy, inventory, live = self.in_cluster(with_cluster)
        else:
            policy, live = read_policy(self.policy_file), []
            inventory = take_inventory(paths, self.namespace or "default")
            if inventory.workloads:
                none_given = all(isinstance(each, Namespace) for each in inventory.constraints)
                others = "" if none_given else " but those in the input"
                note(f"assuming no ResourceQuota, LimitRange or HPA{others}; --cluster reads the cluster's")
        for kind, number in inventory.passed_over.items():
            note(f"not judged: {kind} ({number})")
        if not self.namespace and (stray := inventory.stray_constraint()):
            inventory.doubt = f"{stray} covers no workload here, and some objects name no namespace; pass -n"
            note(inventory.doubt)
        surroundings, now = Surroundings([*live, *inventory.constraints]), datetime.now(UTC)
        return inventory, [
            (preview(workload, policy, surroundings.about(workload.namespace), now), place)
            for workload, place in inventory.workloads
        ]


async def _stored_policy(client: "Client", configmap: tuple[str, str]) -> Policy:
    from qosgate.cluster.client import Collection

    name = "/".join(configmap)
    note(f"using the policy in ConfigMap {name}")
    stored = await client.call("get", Collection("v1", "configmaps", *configmap))
    try:
        return policy_in_configmap(stored.get("data", {}))
    except PolicyError as error:
        fail(*(f"ConfigMap {name}: {mistake}" for mistake in error.mistakes))


@contextmanager
def progress_bar(description: str) -> Iterator["Progress"]:
    """On standard error, and only if that is a terminal."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
