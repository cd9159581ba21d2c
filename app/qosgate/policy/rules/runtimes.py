"""A runtime sizes its thread pools from the limit, and from the whole node once the limit is gone.

Makes the env changes that the CPU limit rule planned for the limits it removed.
"""

from qosgate.pods.blocks import Block
from qosgate.policy.decision import EnvChange
from qosgate.policy.evaluation import Evaluation

_SETTING = "rules.runtimes.pin"


def runtimes(evaluation: Evaluation) -> None:
    evaluation.changes += evaluation.owed_pins
    by_block: dict[Block, list[str]] = {}
    for pin in evaluation.owed_pins:
        by_block.setdefault(pin.block, []).append(_describe(pin))
    for block, pins in by_block.items():
        text = f"the CPU count is pinned with {', '.join(pins)} ({_SETTING})"
        evaluation.report("runtimes", "changed", "pinned", block, text, _SETTING)


def _describe(pin: EnvChange) -> str:
    # Never the whole of an extended value: the team's part of it may be secret.
    return f"{pin.prefix.strip()} in {pin.name}" if pin.prefix else f"{pin.name}={pin.value}"
