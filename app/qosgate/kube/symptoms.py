"""What a pod's status shows to be wrong with it."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from qosgate.formats.text import quoted
from qosgate.kube.running import ContainerStatus, RunningPod

LATELY_SECONDS = 3600

_CANNOT_START = (
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
    "StartError",
    "ContainerCannotRun",
)
_NO_IMAGE = ("ErrImageNeverPull", "ImagePullBackOff", "InvalidImageName")
_DETAIL_CHARACTERS = 300


class Symptom(NamedTuple):
    container: str
    kind: Literal["crash", "grave", "unrelated"]
    """A plain crash may be the container's habit. What is unrelated cannot come of a patch."""
    words: str
    restarts: int = 0
    is_down: bool = True
    """Otherwise the container has come back."""
    time: float | None = None
    """When it ended, if it has."""


def symptoms_of(pod: RunningPod) -> Iterator[Symptom]:
    """The gravest of each container."""
    for status in pod.statuses:
        if symptom := _symptom(status, f"container {quoted(status.name)} of pod {pod.metadata.name}"):
            yield symptom


def _symptom(status: ContainerStatus, where: str) -> Symptom | None:
    waiting, ended = status.state.waiting, status.state.terminated
    end = ended or status.last_state.terminated
    is_down = waiting is not None or (ended is not None and ended.exit_code != 0)

    def found(kind: Literal["crash", "grave", "unrelated"], words: str) -> Symptom:
        time = end.finished_at.timestamp() if end and end.finished_at else None
        return Symptom(status.name, kind, f"{where} {words}", status.restart_count, is_down, time)

    for state in filter(None, [waiting, end]):
        if state.reason in (*_CANNOT_START, *_NO_IMAGE):
            words = f"cannot start: {state.reason} {quoted(state.message, _DETAIL_CHARACTERS)}"
            return found("unrelated" if state.reason in _NO_IMAGE else "grave", words)
    if end and end.reason == "OOMKilled":
        return found("grave", "was killed for lack of memory")
    code = f" with the exit code {end.exit_code}" if end else ""
    if waiting and waiting.reason == "CrashLoopBackOff":
        return found("grave", f"keeps ending{code}")
    if status.restart_count or (end and end.exit_code):
        return found("crash", f"ended{code}")
    return None
