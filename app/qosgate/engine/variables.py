"""The pins that are variables: a reference to the limit made literal, and a named runtime's own setting."""

from collections.abc import Iterator

from qosgate.engine.changes import EnvChange
from qosgate.engine.draft import Draft
from qosgate.engine.reasons import Explanation, Reason
from qosgate.kube.blocks import Block
from qosgate.kube.pod import Container, ResourceFieldRef
from qosgate.kube.quantity import UNIT, divide_up
from qosgate.policy.schema import Runtime

JVM_FLAG = "-XX:ActiveProcessorCount="

RUNTIME_VARIABLES: dict[Runtime | None, tuple[str, ...]] = {
    "go": ("GOMAXPROCS",),
    "dotnet": ("DOTNET_PROCESSOR_COUNT", "COMPlus_PROCESSOR_COUNT"),
    "jvm": ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS"),
}

# A larger limit is above the node's count (`cpu: 1000` for `1000m`), so the runtime sees the node already.
_MOST_CORES = 256
_GO_FLOOR = 2  # Go's own, when it reads a limit.


def literal(ref: ResourceFieldRef, limit: int) -> str:
    """What the kubelet makes of a reference to this limit."""
    return str(divide_up(limit, ref.divisor or UNIT))


def runtime_setting(name: str, limit: int, minimum: int) -> str:
    """What this variable has to say for its runtime to count as it did under the limit."""
    count = max(divide_up(limit, UNIT), minimum, _GO_FLOOR if name == "GOMAXPROCS" else 1)
    return f"{JVM_FLAG}{count}" if name in RUNTIME_VARIABLES["jvm"] else str(count)


def pin_runtime(
    draft: Draft, block: Block, container: Container, runtime: Runtime | None, limit: int
) -> Iterator[EnvChange | Explanation]:
    """Nothing where the team has set the count itself."""
    rule = draft.rules.runtimes
    # Of two entries with one name, the later wins.
    indexes = {entry.name: index for index, entry in enumerate(container.env)}
    names = RUNTIME_VARIABLES[runtime]
    present = [name for name in names if name in indexes]
    if limit > _MOST_CORES * UNIT or any(JVM_FLAG in entry.value for entry in container.env if runtime == "jvm"):
        return
    if runtime == "jvm":
        # Never a new variable: it would hide the agents and heap flags that images keep there.
        if not present or (entry := container.env[indexes[present[0]]]).value_from is not None:
            yield Reason.JAVA_VARIABLE.explain()
            return
        # At the front, because the last flag wins and a reference such as $(EXTRA) may hold the team's own.
        prefix = runtime_setting(entry.name, limit, rule.minimum) + (" " if entry.value else "")
        yield EnvChange(block, entry.name, prefix + entry.value, indexes[entry.name], prefix)
    elif not present:
        if container.env_from and rule.env_from == "keepLimit":
            yield Reason.ENV_FROM.explain(name=names[0])
        else:
            yield EnvChange(block, names[0], runtime_setting(names[0], limit, rule.minimum))
