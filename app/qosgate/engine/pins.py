"""What has to be written into a container's env so that it counts the same CPUs without its limit.

Reads image, command, args, env and envFrom, downward API volumes, and the qosgate.io/runtime annotations.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import get_args

import msgspec

from qosgate.engine.changes import EnvChange
from qosgate.engine.draft import Draft
from qosgate.engine.images import IMAGE_FACTS
from qosgate.engine.reasons import Explanation, Reason
from qosgate.formats.text import quoted
from qosgate.kube.blocks import Block
from qosgate.kube.pod import Container, ResourceFieldRef
from qosgate.kube.quantity import UNIT, Quantity, divide_up
from qosgate.policy.schema import Runtime

RUNTIME_ANNOTATION = "qosgate.io/runtime"

# A larger limit is above the node's count (`cpu: 1000` for `1000m`), so the runtime sees the node already.
_MOST_CORES = 256
_GO_FLOOR = 2  # Go's own, when it reads a limit.
_JVM_FLAG = "-XX:ActiveProcessorCount="
_RUNTIMES: dict[str, Runtime] = {runtime: runtime for runtime in get_args(Runtime)}
_PINNABLE: tuple[Runtime, ...] = ("go", "dotnet", "jvm")
_ENV_EVIDENCE: dict[str, Runtime] = {
    **dict.fromkeys(["GOMAXPROCS", "GOMEMLIMIT", "GOGC", "GODEBUG"], "go"),
    **dict.fromkeys(["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "JAVA_OPTS", "JVM_OPTS"], "jvm"),
    **dict.fromkeys(
        ["DOTNET_PROCESSOR_COUNT", "DOTNET_gcServer", "ASPNETCORE_URLS", "ASPNETCORE_ENVIRONMENT"], "dotnet"
    ),
}
_COMMAND_EVIDENCE: dict[str, Runtime] = {"java": "jvm", "dotnet": "dotnet"}
_NGINX_AUTOTUNE = "NGINX_ENTRYPOINT_WORKER_PROCESSES_AUTOTUNE"


class Plan(msgspec.Struct, gc=False):
    pins: list[EnvChange]
    reasons: list[Explanation]


class PinPlanner:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        # Both by the name of the container whose limit is read, which need not be the one that reads it.
        self._env_readers: dict[str | None, list[tuple[Block, int, str, ResourceFieldRef]]] = defaultdict(list)
        self._volume_readers: dict[str | None, str] = {}
        for block in draft.blocks:
            for index, entry in enumerate(block.container.env if block.container else ()):
                if entry.value_from is not None and (ref := entry.value_from.cpu_limit_ref):
                    self._env_readers[ref.container_name or block.name].append((block, index, entry.name, ref))
        for volume in draft.pod.spec.volumes:
            for source in (volume.projected.sources or ()) if volume.projected else (volume,):
                for item in source.downward_api.items if source.downward_api else ():
                    if ref := item.cpu_limit_ref:
                        self._volume_readers[ref.container_name] = volume.name

    def plan(self, block: Block, limit: Quantity) -> Plan:
        plan = Plan([], [])
        if block.container is None:
            return plan
        if (volume := self._volume_readers.get(block.name)) is not None:
            plan.reasons.append(Reason.VOLUME_READS_LIMIT.explain(name=quoted(volume)))
        self._resolve_references(plan, block, limit)
        self._pin_runtimes(plan, block, block.container, divide_up(limit, UNIT))
        return plan

    def _may_pin(self, block: Block) -> bool:
        return self._draft.rules.runtimes.pin and not self._draft.policy.exemption("runtimes", block)

    def _resolve_references(self, plan: Plan, block: Block, limit: Quantity) -> None:
        for reader, index, name, ref in self._env_readers.get(block.name, ()):
            if not self._may_pin(reader):
                plan.reasons.append(Reason.ENV_READS_LIMIT.explain(name=quoted(name)))
                return
            plan.pins.append(EnvChange(reader, name, str(divide_up(limit, ref.divisor or UNIT)), index, resolved=ref))

    def _pin_runtimes(self, plan: Plan, block: Block, container: Container, cores: int) -> None:
        rule = self._draft.rules.runtimes
        # Of two entries with one name, the later wins.
        env = {entry.name: index for index, entry in enumerate(container.env)}
        stated = " ".join([*container.command, *container.args, *[entry.value for entry in container.env]])
        runtimes = self._declared(container) or _evident(container, env, stated)
        if "cgroup" in runtimes:
            plan.reasons.append(Reason.IMAGE_READS_LIMIT.explain())
            return
        if not runtimes and rule.unknown == "keepLimit" and not self._draft.policy.exemption("runtimes", block):
            plan.reasons.append(Reason.UNKNOWN_RUNTIME.explain())
            return
        if (
            not rule.pin
            or cores > _MOST_CORES
            or self._draft.excuse("runtimes", block, "is not pinned to its CPU count")
        ):
            return
        runtimes, count = runtimes or _PINNABLE, max(cores, rule.minimum)
        pins = []
        if "go" in runtimes and not _is_set("GOMAXPROCS", env, stated):
            pins.append(EnvChange(block, "GOMAXPROCS", str(max(count, _GO_FLOOR))))
        if "dotnet" in runtimes and not (
            _is_set("DOTNET_PROCESSOR_COUNT", env, stated) or _is_set("COMPlus_PROCESSOR_COUNT", env, stated)
        ):
            pins.append(EnvChange(block, "DOTNET_PROCESSOR_COUNT", str(count)))
        if "jvm" in runtimes and _JVM_FLAG not in stated:
            pin = _jvm_pin(block, container, env, f"{_JVM_FLAG}{count}")
            if isinstance(pin, Explanation):
                plan.reasons.append(pin)
            else:
                pins.append(pin)
        if container.env_from and rule.env_from == "keepLimit" and (new := [p.name for p in pins if p.index is None]):
            plan.reasons.append(Reason.ENV_FROM.explain(names=" or ".join(new)))
        plan.pins.extend(pins)

    def _declared(self, container: Container) -> Collection[Runtime]:
        annotations = self._draft.pod.metadata.annotations
        runtime = (
            _RUNTIMES.get(annotations.get(f"{RUNTIME_ANNOTATION}.{container.name}", ""))
            or _RUNTIMES.get(annotations.get(RUNTIME_ANNOTATION, ""))
            or self._draft.policy.runtime_of(container.image)
        )
        return (runtime,) if runtime else ()


def _evident(container: Container, env: dict[str, int], stated: str) -> set[Runtime]:
    image = IMAGE_FACTS[container.image]
    if image.runtime == "cgroup":
        has_own_count = image.own_count and image.own_count.search(" ".join([stated, *env]))
        return {"none"} if has_own_count else {"cgroup"}
    if _NGINX_AUTOTUNE in env and ((entry := container.env[env[_NGINX_AUTOTUNE]]).value or entry.value_from):
        return {"cgroup"}
    found = {_ENV_EVIDENCE[name] for name in env.keys() & _ENV_EVIDENCE.keys()}
    if image.runtime:
        found.add(image.runtime)
    if container.command and (runtime := _COMMAND_EVIDENCE.get(container.command[0].rpartition("/")[2])):
        found.add(runtime)
    return found


def _is_set(name: str, env: dict[str, int], stated: str) -> bool:
    return name in env or f"{name}=" in stated


def _jvm_pin(block: Block, container: Container, env: dict[str, int], flag: str) -> EnvChange | Explanation:
    """Never a new JAVA_TOOL_OPTIONS: it would hide the agents and heap flags that images keep there."""
    name = "JAVA_TOOL_OPTIONS" if "JAVA_TOOL_OPTIONS" in env else "JDK_JAVA_OPTIONS"
    if name == "JDK_JAVA_OPTIONS" and IMAGE_FACTS[container.image].java_8:
        return Reason.JAVA_8.explain()
    if name not in env:
        return EnvChange(block, name, flag)
    entry = container.env[env[name]]
    if entry.value_from is not None:
        return Reason.JAVA_VALUE_FROM.explain(name=name, flag=flag)
    # At the front, because the last flag wins and a reference such as $(EXTRA) may hold the team's own.
    prefix = f"{flag} " if entry.value else flag
    return EnvChange(block, name, prefix + entry.value, env[name], prefix)
