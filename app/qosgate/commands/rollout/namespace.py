"""What starting and undoing share: a look at one namespace, its label, and restarts a few at a time."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from qosgate.client.api import Client, Collection
from qosgate.cluster.dry_run import next_manifest, submit
from qosgate.cluster.readers import read_controllers
from qosgate.commands.errors import CommandError
from qosgate.commands.inputs import Inputs, Setup
from qosgate.commands.rollout.honouring import command_to_honour
from qosgate.commands.rollout.restarting import Pace, Restart
from qosgate.commands.rollout.state import MODE_LABEL, NamespaceState
from qosgate.commands.scan import take_census
from qosgate.kube.pod import Pod
from qosgate.output.terminal import count
from qosgate.patching.record import is_patched
from qosgate.policy.matching import PodPolicy
from qosgate.preview.restarts import why_left
from qosgate.preview.scan import ClusterScan, ScannedWorkload, by_workload

_WEBHOOK_SECONDS = 30
_ANSWERS_IN_A_ROW = 5  # So that every replica is likely to have given one.


@dataclass(frozen=True)
class Conduct:
    """How a rollout deals with its user."""

    pace: Pace
    say: Callable[[str], None]
    """Takes a sentence."""
    show: Callable[[str], None]
    """Takes a command, which must not be wrapped."""
    confirm: Callable[[], bool]
    is_dry_run: bool = False


@dataclass
class NamespaceRollout:
    client: Client
    inputs: Inputs
    setup: Setup
    conduct: Conduct
    state: NamespaceState

    async def is_empty(self) -> bool:
        controllers, _ = await read_controllers(self.client, self.state.name)
        pods = Collection("v1", "pods", self.state.name)
        return not (controllers or (await self.client.call("list", pods, limit="1"))["items"])

    async def scan_under(self, label: str | None) -> ClusterScan:
        """The namespace as it would be judged with this value of the label."""
        scan, workloads = await take_census(self.client, self.inputs, self.setup, self.state.name)
        scan.snapshot.suppose_label(self.state.name, MODE_LABEL, label)
        scan.judge(workloads)
        return scan

    def is_enforced(self, scan: ClusterScan) -> bool:
        return self._policy_of_any_pod(scan).mode == "enforce"

    def overruling_override(self, scan: ClusterScan) -> str | None:
        """The last to set the mode, where an earlier one would have enforced."""
        setting = [each for each in self._policy_of_any_pod(scan).overrides if "mode" in each.settings]
        return setting[-1].name if any(each.mode == "enforce" for each in setting) else None

    def _policy_of_any_pod(self, scan: ClusterScan) -> PodPolicy:
        facts = scan.snapshot.facts(self.state.name)
        return scan.policy.for_pod(Pod(), facts.namespace, facts.labels.value, scan.now.date())

    async def explain_how_to_honour(self, mode: str) -> CommandError:
        if self.setup.configmap is not None:
            command = await command_to_honour(
                self.client, self.setup.configmap, mode, self.inputs.cluster_options(self.client)
            )
            self.conduct.say("This adds the override that it needs. Commit the same where the policy is kept.")
            self.conduct.show(command)
        return CommandError(
            f"The installed policy does not honour the label {MODE_LABEL}={mode}, so nothing was changed."
        )

    async def sort_out(self, rows: Sequence[ScannedWorkload], obstacles: dict[str, str]) -> list[Restart]:
        """Says which will be restarted and which left. `obstacles` are by workload."""
        conduct, restarts = self.conduct, []
        for row, *_ in by_workload(rows):
            restart = Restart(self.client, row.live, conduct.pace, conduct.say)
            if why := why_left(row.live) or obstacles.get(restart.name) or await restart.why_refused():
                conduct.say(f"  leave    {restart.name}: {why}.")
            else:
                pods = count(row.live.pods, "pod") + " to change" * bool(row.live.workload.like_node)
                conduct.say(f"  restart  {restart.name}, which has {pods}.")
                restarts.append(restart)
        return restarts

    async def await_webhook(self, sample: Restart, *, is_patching: bool) -> bool:
        """Whether it has come to patch that workload's pods, or to leave them."""
        manifest = await next_manifest(self.client, sample.live) or {}
        deadline, in_a_row = time.monotonic() + _WEBHOOK_SECONDS, 0
        while in_a_row < _ANSWERS_IN_A_ROW and time.monotonic() < deadline:
            answer = await submit(self.client, self.state.name, manifest)
            in_a_row = in_a_row + 1 if (isinstance(answer, Pod) and is_patched(answer)) == is_patching else 0
            await asyncio.sleep(0.1)
        return in_a_row == _ANSWERS_IN_A_ROW

    async def restart_in_waves(
        self, restarts: Sequence[Restart], resumed: Sequence[Restart] = (), *, unstick: bool = False
    ) -> list[tuple[Restart, str]]:
        """Ends after the first wave in which any fails, and gives those. `resumed` have been restarted already."""
        at_once, progress, done = self.conduct.pace.at_once, self.state.progress, 0
        waves = [restarts[start : start + at_once] for start in range(0, len(restarts), at_once)]
        for wave in filter(None, [resumed, *waves]):
            progress.watching = [each.name for each in wave]
            await self.state.save()
            for each in wave if wave is not resumed else ():
                await each.begin(unstick=unstick)
            troubles = await asyncio.gather(*(each.watch() for each in wave))
            failed = [(each, trouble) for each, trouble in zip(wave, troubles, strict=True) if trouble]
            progress.watching = [each.name for each, _ in failed]
            await self.state.save()
            if failed:
                return failed
            done += len(wave)
            self.conduct.say(f"{done:,} of {len(restarts) + len(resumed):,} workloads are restarted and healthy.")
        return []
