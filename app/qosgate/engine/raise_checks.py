"""The raise checks: each looks for one reason why a CPU limit cannot go, and is raised instead."""

from qosgate.engine.draft import Draft
from qosgate.engine.jvm_signs import pod_shows_jvm, shows_jvm
from qosgate.engine.pins import runtime_named_for
from qosgate.engine.reasons import Explanation, Reason
from qosgate.formats.text import quoted
from qosgate.kube.blocks import Block
from qosgate.kube.placement import Placement
from qosgate.kube.pod import CPU


def limit_range(draft: Draft) -> Explanation | None:
    for each in draft.facts.limit_ranges.value:
        if keys := each.keys_needing_limit(CPU):
            named = " and ".join(f"{key}.cpu" for key in keys)
            return Reason.LIMIT_RANGE.explain(name=quoted(each.metadata.name), keys=named)
    return None


def node_agent(draft: Draft) -> Explanation | None:
    agents, fleet = draft.facts.agents, draft.facts.fleet
    if "nodeAgents" not in draft.rules.cpu_limit.protect:
        return None
    if agents.unknown:
        return Reason.AGENTS_UNKNOWN.explain(cause=agents.unknown)
    if not agents.value.all:
        return None
    if fleet.value and not fleet.unknown and draft.reach and draft.reach.nodes and not agents.value.are_too_many:
        agent = fleet.value.agent_beside(draft.pod.spec, agents.value)
    else:
        placement = Placement.of(draft.pod.spec)
        agent = next((each for each in agents.value.all if not placement.contradicts(each.placement)), None)
    return Reason.NODE_AGENT.explain(agent=agent, container=quoted(agent.containers[0])) if agent else None


def jvm(draft: Draft, block: Block) -> Explanation | None:
    """Of a container that is shown its quota. The JDK divides by the kernel's periods, and with no limit has none."""
    if block.container is None or "jvmLoad" not in draft.rules.cpu_limit.protect:
        return None
    if runtime := runtime_named_for(draft.pod, draft.policy, block.container):
        return Reason.JVM.explain() if runtime == "jvm" else None
    if shows_jvm(block.container) or (block.role == "container" and pod_shows_jvm(draft.pod.metadata)):
        return Reason.LIKELY_JVM.explain()
    return None
