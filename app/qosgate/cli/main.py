"""The `qosgate` command."""

import os
from typing import Annotated

import typer

from qosgate.cli import certs, check, explain, fix, plan, policy, report, rollout, scan, serve, top
from qosgate.cli.terminal import printing_errors

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (top.top, scan.scan, plan.plan, report.report, check.check, fix.fix, explain.explain):
    app.command()(printing_errors(command))
app.command()(printing_errors(serve.serve))
app.command()(printing_errors(certs.certs))
app.add_typer(rollout.app, name="rollout")
app.add_typer(policy.app, name="policy")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"qosgate {version('qosgate')}")
        raise typer.Exit


@app.callback()
def main(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Remove CPU limits from Kubernetes pods without doing harm, and explain every decision."""
    os.environ["NETRC"] = os.devnull  # Or aiohttp would send Prometheus ~/.netrc's passwords, and refuse a token.
