"""The edits that keep a LimitRange or ResourceQuota from holding CPU limits.

None refuses a pod that fits today, so they are safe in any order. A LimitRange's defaults stay: every pod that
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


def count_requests_instead(manifest: Manifest, uncharged: int) -> list[str]:
    """Edits a quota so that every pod that fitted still fits, and its team can reserve no more than that takes.

    A request is never above its limit, so the old figure will do for requests. What running pods request and were
    not charged for, `uncharged`, comes on top. A lower figure for requests stays, since it was the one that counted.
    """
    hard = manifest.get("spec", {}).get("hard", {})
    if (written := hard.get("limits.cpu")) is None:
        return []
    keys = [key for key in ("requests.cpu", "cpu") if key in hard]
    cores, because = written, ""
    try:
        if uncharged:
            cores = Quantity(parse_quantity(written) + uncharged).text
            because = (
                f" (the {written} of limits.cpu, and {Quantity(uncharged)} that running pods request with no limit)"
            )
        too_high = [key for key in keys if parse_quantity(hard[key]) > parse_quantity(cores)]
    except ValueError:
        return []  # A variable, whose value is not known.
    manifest.pop("status", None)
    del hard["limits.cpu"]
    steps = [f"lower {key} from {hard[key]} to {cores}{because}" for key in too_high]
    if not keys:
        steps = [f"count requests.cpu up to {cores} instead{because}"]
    hard.update(dict.fromkeys(too_high if keys else ["requests.cpu"], cores))
    return ["remove limits.cpu", *steps]
