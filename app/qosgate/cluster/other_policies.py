"""Admission policies that mention CPU limits, for where a LimitRange keeps a dry run from reaching them."""

import json
import re
from collections.abc import Mapping
from typing import Any

from qosgate.client.api import Client, Collection
from qosgate.cluster.readers import read_if_allowed
from qosgate.formats.text import quoted
from qosgate.policy.matching import selects
from qosgate.policy.schema import LabelSelector

_Suspect = tuple[str, list[Any]]
"""Its kind and name, and the namespace selectors that must all match."""

_ADMISSION = "admissionregistration.k8s.io/v1"
_GATEKEEPER = "constraints.gatekeeper.sh/v1beta1"
_CPU_LIMIT = re.compile(r"limits.{0,80}cpu|cpu.{0,80}limits")


class OtherPolicies:
    """Read when first asked for."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._suspects: list[_Suspect] | None = None

    async def naming_cpu_limits(self, namespace_labels: Mapping[str, str]) -> list[str]:
        if self._suspects is None:
            self._suspects = await self._built_in() + await self._gatekeeper() + await self._kyverno()
        return sorted(
            {
                name
                for name, selectors in self._suspects
                if all(selects(LabelSelector.model_validate(each or {}), namespace_labels) for each in selectors)
            }
        )

    async def _read(self, api_version: str, resource: str) -> dict[str, Any]:
        """Each one's spec, by name."""
        found = await read_if_allowed(self._client, Collection(api_version, resource), dict[str, Any])
        return {each["metadata"]["name"]: each.get("spec", {}) for each in found or ()}

    async def _built_in(self) -> list[_Suspect]:
        policies, suspects = await self._read(_ADMISSION, "validatingadmissionpolicies"), []
        for binding in (await self._read(_ADMISSION, "validatingadmissionpolicybindings")).values():
            policy = policies.get(binding["policyName"], {})
            checks = json.dumps([policy.get("variables"), policy.get("validations")])
            if "Deny" in binding["validationActions"] and _CPU_LIMIT.search(checks):
                scopes = policy["matchConstraints"], binding.get("matchResources", {})
                name = f"ValidatingAdmissionPolicy {quoted(binding['policyName'])}"
                suspects.append((name, [each.get("namespaceSelector") for each in scopes]))
        return suspects

    async def _gatekeeper(self) -> list[_Suspect]:
        return [
            (f"{kind} {quoted(name)}", [spec.get("match", {}).get("namespaceSelector")])
            for kind in ("K8sContainerLimits", "K8sContainerRatios", "K8sRequiredResources")
            for name, spec in (await self._read(_GATEKEEPER, kind.lower())).items()
            if spec.get("enforcementAction") not in ("dryrun", "warn")
        ]

    async def _kyverno(self) -> list[_Suspect]:
        return [
            (f"ClusterPolicy {quoted(name)}", [])
            for name, spec in (await self._read("kyverno.io/v1", "clusterpolicies")).items()
            if _CPU_LIMIT.search(text := json.dumps(spec)) and '"enforce"' in text.lower()
        ]
