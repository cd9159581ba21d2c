"""qosgate policy validate|show|schema"""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from qosgate.cli.terminal import print_bytes, print_line, printing_errors

app = typer.Typer(no_args_is_help=True, help="Check a policy, or print it or its schema.")


@app.command()
@printing_errors
def validate(files: Annotated[list[Path], typer.Argument(help="Policy files; - is standard input.")]) -> None:
    """Check policies, and list each mistake with its line."""
    from qosgate.commands.policies import read_policy

    for file in files:
        policy = read_policy(file)
        print_line(f"{file} is valid (mode {policy.document.mode}, hash {policy.hash}).")
        for index, exemption in enumerate(policy.document.exemptions):
            if exemption.expires and exemption.expires <= datetime.now(UTC).date():
                print_line(f"{file}: exemptions[{index}] {exemption.name!r} expired on {exemption.expires}.")


@app.command()
@printing_errors
def show(
    file: Annotated[Path | None, typer.Argument(help="A policy file; the default policy if none.")] = None,
) -> None:
    """Print a policy with its defaults filled in."""
    from qosgate.commands.policies import read_policy
    from qosgate.formats.yaml import dump

    print_bytes(dump(read_policy(file).document.spelled_out()).encode())


@app.command()
@printing_errors
def schema() -> None:
    """Print the policy's JSON Schema."""
    from qosgate.policy.json_schema import json_schema

    print_line(json.dumps(json_schema(), indent=2))
