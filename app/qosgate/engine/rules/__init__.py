"""The rules. Each is a file named after its field in the schema's `Rules`, with either or both of these functions:

    propose(settings, blocks) -> Iterable[Proposal]
    check(settings, blocks, facts) -> Iterable[Violation]

A rule only returns data. It knows no mode, exemption or operation.
"""

from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import Any, Generic, NamedTuple, TypeVar, cast

from qosgate.engine.facts import Facts
from qosgate.engine.rules.results import Proposal, Violation
from qosgate.kube.blocks import Block
from qosgate.policy.schema import RuleName, Rules

F = TypeVar("F")


class Rule(NamedTuple, Generic[F]):
    name: RuleName
    field: str
    run: F


def _rules_with(function: str) -> list[Rule[Any]]:
    found = []
    # `runtimes` only says how a removed limit is pinned.
    for field in [each for each in Rules.model_fields if each != "runtimes"]:
        if run := getattr(import_module(f"{__name__}.{field}"), function, None):
            found.append(Rule(cast(RuleName, Rules.model_fields[field].alias), field, run))
    return found


PROPOSING: list[Rule[Callable[[Any, Sequence[Block]], Iterable[Proposal]]]] = _rules_with("propose")
CHECKING: list[Rule[Callable[[Any, Sequence[Block], Facts], Iterable[Violation]]]] = _rules_with("check")
