"""The edits that keep a LimitRange or ResourceQuota from holding CPU limits.

They only loosen, so they are safe in any order and change no pod. A LimitRange's defaults stay: every pod that
relies on one would lose its limit with no pin and no way back.
"""

from typing import Any

from qosgate.kube.quantity import Quantity, parse_quantity

Manifest = dict[str, Any]


def loosen_limit_range(manifest: Manifest, *, pod_minimum: bool) -> list[str]:
    """Edits the object, and says how."""
    dropped = []
    for item in manifest.get("spec", {}).get("limits") or ():
        if item["type"] not in ("Container", "Pod"):
            continue
        if item["type"] == "Container" and (most := (item.get("max") or {}).get("cpu")):
            # In a file, these may be left for the API server to derive from the maximum.
            item["default"] = {"cpu": most} | (item.get("default") or {})
            item["defaultRequest"] = {"cpu": item["default"]["cpu"]} | (item.get("defaultRequest") or {})
        keys = ["max", "maxLimitRequestRatio", *(["min"] if pod_minimum and item["type"] == "Pod" else [])]
        for key in keys:
            if (item.get(key) or {}).pop("cpu", None) is not None:
                dropped.append(f"{key}.cpu")
                if not item[key]:
                    del item[key]
    return [f"remove {' and '.join(dict.fromkeys(dropped))}"] if dropped else []


def loosen_quota(manifest: Manifest, unlimited_requests: int) -> list[str]:
    """Requests are never above limits, so what fitted under the old figure fits under the new.

    But containers that run with no limit took nothing of the old, so their requests come on top.
    """
    hard = manifest.get("spec", {}).get("hard", {})
    manifest.pop("status", None)
    if (cores := hard.pop("limits.cpu", None)) is None:
        return []
    if hard.keys() & {"cpu", "requests.cpu"}:
        return ["remove limits.cpu"]
    if unlimited_requests:
        cores = Quantity(parse_quantity(cores) + unlimited_requests).text
    hard["requests.cpu"] = cores
    return ["remove limits.cpu", f"count requests.cpu up to {cores} instead"]
