"""qosgate rollout"""

import signal
import sys
from collections.abc import Callable
from typing import Annotated, Literal

import typer

from qosgate.cli import options
from qosgate.cli.terminal import FINDINGS, note, print_json, print_lines, printing_errors, terminal_width
from qosgate.client.access import Access
from qosgate.commands.errors import CommandError

app = typer.Typer(no_args_is_help=True, help="Relieve a namespace's running pods with no outage, or go back.")

_INTERRUPTED = 130
_ADVICE = {
    "start": "Interrupted. A restart or a put-back that has begun goes on unwatched. "
    "Run the same command again to take it up, or qosgate rollout undo to go back.",
    "undo": "Interrupted. Some pods may still lack their limits. Run the same command again to take it up.",
}


def _paced_command(verb: Literal["start", "undo"]) -> Callable[..., None]:
    one = "Only this one, which is released if it is held." if verb == "start" else "Only this one, which is then held."

    @options.with_access
    def command(
        access: Access,
        namespace: options.OneNamespace = None,
        all_namespaces: options.AllNamespaces = False,
        selector: options.Selector = "",
        workload: Annotated[str, typer.Option(metavar="KIND/NAME", help=one)] = "",
        no_restart: Annotated[bool, typer.Option("--no-restart", help="Only resize running pods in place.")] = False,
        allow_downtime: Annotated[
            bool, typer.Option("--allow-downtime", help="Also restart what would have no ready pod meanwhile.")
        ] = False,
        yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
        dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check, and show what would be done.")] = False,
        at_once: Annotated[int, typer.Option(min=1, metavar="COUNT", help="Workloads to restart together.")] = 3,
        healthy_for: Annotated[int, typer.Option(min=0, metavar="SECONDS", help="How long each must stay ready.")] = 30,
        timeout: Annotated[
            int, typer.Option(min=1, metavar="SECONDS", help="How long one may make no progress.")
        ] = 600,
        policy_configmap: options.PolicyConfigMap = None,
    ) -> None:
        from qosgate.commands.rollout.options import Console, RolloutOptions
        from qosgate.commands.rollout.run import roll
        from qosgate.commands.scan import selector_of
        from qosgate.output.terminal import Page
        from qosgate.rollout.state import Pace

        if no_restart and allow_downtime:
            raise CommandError("--allow-downtime is about restarts, so leave out either it or --no-restart.")
        pace, labels = Pace(at_once, healthy_for, timeout), selector_of(selector) if selector else None
        chosen = RolloutOptions(verb, pace, all_namespaces, labels, workload, not no_restart, allow_downtime, dry_run)
        console = Console(Page(terminal_width()), print_lines, lambda: yes or _ask())
        try:
            succeeded = roll(options.inputs(None, policy_configmap, namespace, access), chosen, console)
        except KeyboardInterrupt:
            note(_ADVICE[verb])
            raise typer.Exit(_INTERRUPTED) from None
        raise typer.Exit(0 if succeeded else FINDINGS)

    return printing_errors(command)


def _ask() -> bool:
    if not sys.stdin.isatty():
        raise CommandError("Nothing was changed, since there is no terminal to ask at. Pass --yes to go ahead.")
    # asyncio would put off a Ctrl-C until the answer has come.
    deferring = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return typer.confirm("Go ahead?")
    finally:
        signal.signal(signal.SIGINT, deferring)


app.command("start", help="Enforce, raise running pods in place, and restart what can be with no loss of service.")(
    _paced_command("start")
)
app.command("undo", help="Stop enforcing, and give running pods their limits back in place.")(_paced_command("undo"))


@app.command()
@printing_errors
@options.with_access
def status(
    access: Access,
    namespace: options.OneNamespace = None,
    all_namespaces: options.AllNamespaces = False,
    output: options.TextOrJson = "text",
    policy_configmap: options.PolicyConfigMap = None,
) -> None:
    """Show how far it has got, and what is held."""
    from qosgate.commands.rollout.run import status
    from qosgate.output.rollout import status_json, status_text
    from qosgate.output.terminal import Page

    inputs = options.inputs(None, policy_configmap, namespace, access)
    sights, command_options = status(inputs, all_namespaces=all_namespaces)
    if output == "json":
        print_json(status_json(sights))
    else:
        print_lines(status_text(sights, Page(terminal_width()), command_options))
