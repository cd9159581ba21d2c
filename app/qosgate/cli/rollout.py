"""qosgate rollout"""

import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from qosgate.cli import options
from qosgate.cli.terminal import (
    FINDINGS,
    note,
    print_json,
    print_line,
    print_lines,
    printing_errors,
    terminal_width,
)
from qosgate.client.access import Access
from qosgate.commands.errors import CommandError

app = typer.Typer(no_args_is_help=True, help="Enforce in a namespace and restart its workloads, or go back.")

_INTERRUPTED = 130


def _paced_command(step: str) -> Callable[..., None]:
    @options.with_access
    def command(
        access: Access,
        namespace: options.OneNamespace = None,
        all_namespaces: options.AllNamespaces = False,
        yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
        dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check, and show what would be done.")] = False,
        at_once: Annotated[int, typer.Option(min=1, metavar="COUNT", help="Workloads to restart together.")] = 3,
        healthy_for: Annotated[int, typer.Option(min=0, metavar="SECONDS", help="How long each must stay ready.")] = 30,
        timeout: Annotated[
            int, typer.Option(min=1, metavar="SECONDS", help="How long one may make no progress.")
        ] = 600,
        policy_configmap: options.PolicyConfigMap = None,
    ) -> None:
        from qosgate.commands.rollout import start, undo
        from qosgate.commands.rollout.namespace import Conduct
        from qosgate.commands.rollout.restarting import Pace
        from qosgate.commands.rollout.run import in_each_namespace
        from qosgate.output.terminal import Page

        def say(sentence: str) -> None:
            print_lines(Page(terminal_width()).wrap(sentence, later="    "))

        inputs = options.inputs(None, policy_configmap, namespace, access)
        conduct = Conduct(Pace(at_once, healthy_for, timeout), say, print_line, lambda: yes or _ask(), dry_run)
        run = start.start if step == "start" else undo.undo
        try:
            succeeded = in_each_namespace(run, inputs, conduct, all_namespaces=all_namespaces)
        except KeyboardInterrupt:
            note("Interrupted. A restart that has begun goes on unwatched. Run the same command again to take it up.")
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


app.command("start", help="Label a namespace and restart what would change, paced and watched.")(
    _paced_command("start")
)
app.command("undo", help="Put the label back, and restart the workloads that run patched.")(_paced_command("undo"))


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
    """Show how far it has got."""
    from qosgate.commands.rollout.run import status
    from qosgate.output.rollout import status_json, status_text
    from qosgate.output.terminal import Page

    inputs = options.inputs(None, policy_configmap, namespace, access)
    namespaces = status(inputs, all_namespaces=all_namespaces)
    if output == "json":
        print_json(status_json(namespaces))
    else:
        print_lines(status_text(namespaces, Page(terminal_width())))
