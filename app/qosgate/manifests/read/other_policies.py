"""Collects the objects among the inputs that may demand a CPU limit, other than quotas and LimitRanges."""

import contextlib
import re
from typing import Any

import msgspec

from qosgate.engine.cluster_quotas import API_VERSION, ClusterQuota
from qosgate.engine.demands import POLICY_GROUPS, group_of, makes_quota_or_range
from qosgate.kube.pod import from_builtins
from qosgate.manifests.read.items import Inventory
from qosgate.manifests.read.sources import Location

_ENFORCING = re.compile(r"(?i)\b(enforce|deny)\b")


def note_other_policy(inventory: Inventory, manifest: Any, location: Location) -> None:
    kind = manifest.get("kind")
    if not isinstance(kind, str) or kind == "CustomResourceDefinition":
        return
    if (manifest.get("apiVersion"), kind) == (API_VERSION, "ClusterResourceQuota"):
        # One that cannot be read still counts, as any object with a quota inside does.
        with contextlib.suppress(msgspec.ValidationError):
            inventory.cluster_quotas.append(from_builtins({**manifest, "status": None}, ClusterQuota))
            return
    if group_of(manifest) in POLICY_GROUPS or makes_quota_or_range(manifest):
        inventory.other_policies.append((manifest, location.file))
    _note_wrapped(inventory, manifest.get("spec"), location)


def may_enforce(patch: str) -> bool:
    return bool(_ENFORCING.search(patch))


def _note_wrapped(inventory: Inventory, value: Any, location: Location) -> None:
    """Those that something else deploys, as from a release's values."""
    if isinstance(value, dict) and group_of(value) in POLICY_GROUPS and "spec" in value:
        note_other_policy(inventory, value, location)
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            _note_wrapped(inventory, each, location)
