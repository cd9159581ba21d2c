"""Whether a workload may be restarted, and whether a restart is going wrong."""

from collections.abc import Collection, Iterable

from qosgate.formats.text import quoted
from qosgate.kube.running import ContainerStatus, RunningPod
from qosgate.preview.census import LiveWorkload

RESTARTED_BY_KUBECTL = ("Deployment", "StatefulSet", "DaemonSet")

_CANNOT_START = frozenset(
    [
        "CreateContainerConfigError",
        "CreateContainerError",
        "RunContainerError",
        "StartError",
        "ContainerCannotRun",
        "ErrImageNeverPull",
        "ImagePullBackOff",
        "InvalidImageName",
    ]
)
_DETAIL_CHARACTERS = 300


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
    if spec.strategy.type == "Recreate":
        return "its strategy, Recreate, would stop all its pods at once"
    if spec.update_strategy.type == "OnDelete":
        return "its update strategy is OnDelete"
    if spec.update_strategy.rolling_update.partition:
        return "its update strategy holds some pods back"
    return None


def crashing_containers(pods: Iterable[RunningPod]) -> set[str]:
    return {each.name for pod in pods for each in _statuses(pod) if each.restart_count}


def restarts_of(pods: Iterable[RunningPod]) -> int:
    return sum(each.restart_count for pod in pods for each in _statuses(pod))


def is_down(pod: RunningPod) -> bool:
    """Whether a container of it has crashed and not come back, or cannot start."""
    return any(
        (each.state.terminated and each.state.terminated.exit_code)
        or (each.state.waiting and each.state.waiting.reason in {"CrashLoopBackOff", *_CANNOT_START})
        for each in _statuses(pod)
    )


def trouble_in(pod: RunningPod, crashed_before: Collection[str]) -> str | None:
    """A plain crash is no news of a container that crashed before the restart too."""
    for each in _statuses(pod):
        where = f"container {quoted(each.name)} of pod {pod.metadata.name}"
        ends = [state.terminated for state in (each.state, each.last_state) if state.terminated]
        for state in filter(None, [each.state.waiting, *ends]):
            if state.reason in _CANNOT_START:
                return f"{where} cannot start: {state.reason} {quoted(state.message, _DETAIL_CHARACTERS)}"
        for end in ends:
            if end.reason == "OOMKilled":
                return f"{where} was killed for lack of memory"
            if (end.exit_code or each.restart_count) and each.name not in crashed_before:
                return f"{where} ended with the exit code {end.exit_code}"
    return None


def _statuses(pod: RunningPod) -> tuple[ContainerStatus, ...]:
    return pod.status.init_container_statuses + pod.status.container_statuses
