"""The rules, in the order in which they apply. A rule only returns data, and knows no mode, exemption or stage."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from qosgate.engine.facts import Facts
from qosgate.engine.rules import bounds, cpu_limit, memory_limit, qos, requests
from qosgate.engine.rules.results import Proposal, Violation
from qosgate.kube.blocks import Block
from qosgate.policy.schema import RuleName, Rules


class Rule(NamedTuple):
    name: RuleName
    check: Callable[[Rules, Sequence[Block], Facts], Iterable[Violation]] = lambda *_: ()
    propose: Callable[[Rules, Sequence[Block]], Iterable[Proposal]] = lambda *_: ()


RULES = [
    Rule("requests", requests.check, requests.propose),
    Rule("memoryLimit", memory_limit.check, memory_limit.propose),
    Rule("cpuLimit", cpu_limit.check, cpu_limit.propose),
    Rule("bounds", bounds.check),
    Rule("qos", qos.check),
]
