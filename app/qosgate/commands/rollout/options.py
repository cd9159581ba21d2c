"""What the user asks of `rollout start` or `undo`, and how it talks to them."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from qosgate.output.terminal import Page
from qosgate.policy.schema import LabelSelector
from qosgate.rollout.state import Pace


class RolloutOptions(NamedTuple):
    verb: Literal["start", "undo"]
    pace: Pace
    all_namespaces: bool = False
    selector: LabelSelector | None = None
    workload: str = ""
    """As KIND/NAME."""
    restarts: bool = True
    allows_downtime: bool = False
    is_dry_run: bool = False


class Console(NamedTuple):
    page: Page
    show: Callable[[list[str]], None]
    confirm: Callable[[], bool]

    def say(self, sentence: str, lead: str = "") -> None:
        self.show(self.page.wrap(sentence, lead, " " * (len(lead) or 4)))
