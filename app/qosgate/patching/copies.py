"""A copy of a patched pod has the variables of its original. Given a new limit, it needs new ones."""

from collections.abc import Iterator

from qosgate.engine.changes import EnvChange
from qosgate.engine.decision import Decision
from qosgate.engine.raises import before_raises, read_raises
from qosgate.engine.variables import JVM_FLAG, literal, runtime_setting
from qosgate.kube.cgroup import cpu_limit_in_effect
from qosgate.kube.pod import Pod
from qosgate.patching.record import EnvRecord, Record


def refreshed_variables(pod: Pod, decision: Decision, original: Record) -> Iterator[EnvChange]:
    """Only a value that is still as qosgate wrote it. Any other is the team's."""
    minimum = decision.policy.rules.runtimes.minimum
    old_limits = original.cpu_limits()
    as_authored = before_raises(decision.before, read_raises(pod))
    new_limits = {block.name: cpu_limit_in_effect(block, as_authored) for block in as_authored}

    def setting(name: str, pin: EnvRecord, limit: int) -> str:
        ref = pin.resource_field_ref
        return literal(ref, limit) if ref else runtime_setting(name, limit, minimum)

    for block in decision.before:
        if block.container is None or (entry := original.entry(block)) is None:
            continue
        for index, variable in enumerate(block.container.env):
            if (pin := entry.env.get(variable.name)) is None:
                continue
            source = (pin.resource_field_ref and pin.resource_field_ref.container_name) or block.container.name
            if (old_limit := old_limits.get(source) or old_limits.get(None)) and (new_limit := new_limits.get(source)):
                old, new = setting(variable.name, pin, old_limit), setting(variable.name, pin, new_limit)
                first_word, space, rest = variable.value.partition(" ")
                if first_word == old != new:
                    prefix = new + space if new.startswith(JVM_FLAG) else ""
                    value, ref = new + space + rest, pin.resource_field_ref
                    yield EnvChange(block, variable.name, value, index, prefix, ref, replaced=old + space)
