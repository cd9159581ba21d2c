"""What a restart of a workload would take down, by its own strategy, and whether it is qosgate's to restart at all."""

import math
from collections.abc import Callable, Container
from typing import NamedTuple

from qosgate.formats.text import quoted
from qosgate.kube.controllers import Controller, RollingUpdate
from qosgate.preview.census import LiveWorkload

RESTARTED_BY_KUBECTL = ("Deployment", "StatefulSet", "DaemonSet")


class Disruption(NamedTuple):
    down: int = 0
    """The most pods that are unavailable at once."""
    downtime: str | None = None
    """Why it would have no ready pod for a while."""
    is_by_deletion: bool = False
    """Whether its old pods have to be deleted, since a new one could not start beside them."""


def why_left(live: LiveWorkload) -> str | None:
    """Why it is not for qosgate to restart. Its pods follow when they are next created."""
    controller, kind = live.controller, live.workload.kind
    if kind == "Pod":
        return "it has no controller to create it again"
    if controller is None or controller.metadata.controller is not None:
        return "it belongs to an operator"
    if kind not in (*RESTARTED_BY_KUBECTL, "Rollout"):
        return "its pods run to their end" if kind in ("Job", "CronJob") else "it has no rolling restart"
    spec = controller.spec
    if spec.paused:
        return "it is paused"
    if spec.update_strategy.type == "OnDelete":
        return "its update strategy is OnDelete"
    if spec.update_strategy.rolling_update.partition:
        return "its update strategy holds some pods back"
    return None


def disruption_of(live: LiveWorkload, shareable_claims: Container[str] = ()) -> Disruption:
    """`shareable_claims` are the PersistentVolumeClaims that several nodes can mount at once."""
    if (controller := live.controller) is None:
        return Disruption(live.pods)
    replicas = controller.progress()[2]
    strategy = (
        controller.spec.strategy if controller.kind in ("Deployment", "Rollout") else controller.spec.update_strategy
    )
    # Any other may be new, as a StatefulSet's Recreate is.
    if strategy.type != "RollingUpdate" and controller.kind != "Rollout":
        return Disruption(replicas, f"its strategy, {quoted(strategy.type)}, may stop all its pods at once")
    if controller.kind in ("Deployment", "Rollout"):
        for volume in live.workload.pod.spec.volumes:
            if (claim := volume.persistent_volume_claim) and claim.claim_name not in shareable_claims:
                why = f"only one node at a time may be able to mount its claim {quoted(claim.claim_name)}"
                return Disruption(replicas, why, is_by_deletion=True)
    down = _most_unavailable(controller, strategy.canary or strategy.rolling_update, replicas)
    if down < replicas or not replicas:
        return Disruption(down)
    return Disruption(
        replicas, "its only pod would stop first" if replicas == 1 else "its strategy lets all its pods stop"
    )


def scaled(amount: int | str, whole: int, rounding: Callable[[float], int]) -> int:
    """A number of pods, or a percentage of them. Anything else counts as all."""
    if isinstance(amount, int):
        return amount
    percent = amount.removesuffix("%")
    return rounding(int(percent) * whole / 100) if percent.isdecimal() else whole


def _most_unavailable(controller: Controller, update: RollingUpdate, replicas: int) -> int:
    def pods(amount: int | str | None, default: int | str, rounding: Callable[[float], int]) -> int:
        return scaled(default if amount is None else amount, replicas, rounding)

    match controller.kind:
        case "Deployment":
            surge = pods(update.max_surge, "25%", math.ceil)
            return pods(update.max_unavailable, "25%", math.floor) or (0 if surge else 1)
        case "DaemonSet":
            return 0 if pods(update.max_surge, 0, math.ceil) else max(pods(update.max_unavailable, 1, math.ceil), 1)
        case "Rollout":  # It restarts by evicting, and never surges for that.
            return max(pods(update.max_unavailable, "25%", math.floor), 1)
        case _:
            return max(pods(update.max_unavailable, 1, math.ceil), 1)
