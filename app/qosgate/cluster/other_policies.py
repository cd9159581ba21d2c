"""Reads what else in a cluster may need CPU limits: admission policies, and cluster-wide quotas."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from qosgate.client.api import Client, Collection
from qosgate.cluster.cache import CLUSTER_QUOTAS
from qosgate.cluster.readers import read_if_allowed
from qosgate.engine.cluster_quotas import ClusterQuota, ClusterQuotas
from qosgate.engine.demands import STOCK_CONSTRAINTS, Demands, Manifest, demands_of, speaks_of_limits
from qosgate.engine.facts import Facts

_ADMISSION = ["admissionregistration.k8s.io/v1"]
_KYVERNO = [f"policies.kyverno.io/{version}" for version in ("v1", "v1beta1", "v1alpha1")]


class OtherPolicies:
    """Read when first asked for, and as far as the user may."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._demands: Demands | None = None

    async def demands(self) -> Demands:
        if self._demands is None:
            policies = [*await self._built_in(), *await self._kyverno(), *await self._gatekeeper()]
            self._demands = Demands(demands_of(policies))
        return self._demands

    async def names_in(self, facts: Facts) -> list[str]:
        """Of those that may demand a limit in that namespace."""
        return (await self.demands()).titles_in(facts.namespace, facts.labels.value)

    async def _built_in(self) -> list[Manifest]:
        bindings = await self._read(_ADMISSION, "ValidatingAdmissionPolicyBinding")
        bound = {each["spec"]["policyName"] for each in bindings}
        policies = await self._read(_ADMISSION, "ValidatingAdmissionPolicy")
        return bindings + [each for each in policies if each["metadata"]["name"] in bound]

    async def _kyverno(self) -> list[Manifest]:
        return [
            *await self._read(_KYVERNO, "ValidatingPolicy"),
            *await self._read(_KYVERNO, "NamespacedValidatingPolicy"),
            *await self._read(["kyverno.io/v1"], "ClusterPolicy"),
            *await self._read(["kyverno.io/v1"], "Policy"),
        ]

    async def _gatekeeper(self) -> list[Manifest]:
        templates = list(
            filter(speaks_of_limits, await self._read(["templates.gatekeeper.sh/v1"], "ConstraintTemplate"))
        )
        kinds = {*STOCK_CONSTRAINTS, *(each["spec"]["crd"]["spec"]["names"]["kind"] for each in templates)}
        version = ["constraints.gatekeeper.sh/v1beta1"]
        return templates + [each for kind in sorted(kinds) for each in await self._read(version, kind, kind.lower())]

    async def _read(self, api_versions: list[str], kind: str, resource: str = "") -> list[Manifest]:
        """In the first version that has any."""
        resource = resource or f"{kind.lower()}s".replace("policys", "policies")
        for api_version in api_versions:
            if found := await read_if_allowed(self._client, Collection(api_version, resource), dict[str, Any]):
                return [each | {"apiVersion": api_version, "kind": kind} for each in found]
        return []


async def read_cluster_quotas(client: Client, namespaces: Iterable[str]) -> ClusterQuotas:
    """A tenant may not list them, but OpenShift shows each namespace those that apply to it."""
    if (found := await read_if_allowed(client, CLUSTER_QUOTAS, ClusterQuota)) is not None:
        return ClusterQuotas(found)
    applied: dict[str, ClusterQuota] = {}
    for name in filter(None, namespaces):
        target = replace(CLUSTER_QUOTAS, resource="appliedclusterresourcequotas", namespace=name)
        applied |= {each.metadata.name: each for each in await read_if_allowed(client, target, ClusterQuota) or ()}
    return ClusterQuotas(applied.values())
