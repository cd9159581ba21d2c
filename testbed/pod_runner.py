"""A stand-in for the kubelet that runs nothing. It writes the status that each pod would have, resizes included."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import httpx

from testbed.control_plane import ControlPlane, Object

FRAGILE = "fragile"
"""A label. A pod that has it cannot start once it is patched at its creation."""
SLOW = "slow"
"""A label, with the seconds that a pod takes to start."""
BY_HAND = "status-by-hand"
"""An annotation. The status of a pod that has it is left to the test."""


@contextmanager
def running_pods(plane: ControlPlane, on_event: Callable[[str, Object], None] = lambda *_: None) -> Iterator[None]:
    def write(pod: Object) -> None:
        metadata = {"resourceVersion": pod["metadata"]["resourceVersion"]}
        with suppress(httpx.TransportError, RuntimeError):
            plane.patch(pod, {"metadata": metadata, "status": _status(pod)}, "status")

    def follow() -> None:
        for _ in range(10_000):
            with (
                suppress(httpx.TransportError),
                http.stream("GET", "/api/v1/pods?watch=1&timeoutSeconds=2" + since[0]) as events,
            ):
                for event in map(json.loads, events.iter_lines() if events.is_success else ()):
                    handle(event["type"], event["object"])
            if stop.wait(0.01):
                return

    def handle(kind: str, pod: Object) -> None:
        if kind == "ERROR":
            since[0] = ""
            return
        since[0] = f"&resourceVersion={pod['metadata']['resourceVersion']}"
        on_event(kind, pod)
        if kind == "DELETED" or BY_HAND in pod["metadata"].get("annotations", ()) or _is_current(pod):
            return
        if delay := float(pod["metadata"].get("labels", {}).get(SLOW, 0)):
            threading.Timer(delay, write, [pod]).start()
        else:
            write(pod)

    stop, thread, since = threading.Event(), threading.Thread(target=follow), [""]
    with plane.client("admin") as http:
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            time.sleep(0.1)


def _status(pod: Object) -> Object:
    containers = pod["spec"]["containers"]
    has_pin = any(each["name"] == "qosgate-cpu" for each in pod["spec"].get("volumes", ()))
    if FRAGILE in pod["metadata"].get("labels", ()) and has_pin:
        waiting = {"waiting": {"reason": "CreateContainerError", "message": "no such mount"}}
        return {"containerStatuses": [{"name": each["name"], "state": waiting} for each in containers]}
    statuses = [
        {"name": each["name"], "ready": True, "state": {"running": {}}, "resources": each["resources"]}
        for each in containers
    ]
    return {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": statuses}


def _is_current(pod: Object) -> bool:
    wanted, actual = _status(pod)["containerStatuses"], pod["status"].get("containerStatuses", [])
    return [each.get("resources") or {} for each in wanted] == [each.get("resources") or {} for each in actual]
