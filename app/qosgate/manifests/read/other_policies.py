"""Collects the objects among the inputs that may demand a CPU limit, other than quotas and LimitRanges."""

import contextlib
from typing import Any

import msgspec

from qosgate.engine.cluster_quotas import API_VERSION, ClusterQuota
from qosgate.engine.demands import POLICY_GROUPS, group_of, makes_quota_or_range
from qosgate.kube.pod import from_builtins
from qosgate.manifests.read.items import Inventory


def note_other_policy(inventory: Inventory, manifest: Any) -> None:
    kind = manifest.get("kind")
    if not isinstance(kind, str) or kind == "CustomResourceDefinition":
        return
    if (manifest.get("apiVersion"), kind) == (API_VERSION, "ClusterResourceQuota"):
        # One that cannot be read still counts, as any object with a quota inside does.
        with contextlib.suppress(msgspec.ValidationError):
            inventory.cluster_quotas.append(from_builtins({**manifest, "status": None}, ClusterQuota))
            return
    if group_of(manifest) in POLICY_GROUPS or makes_quota_or_range(manifest):
        inventory.other_policies.append(manifest)
