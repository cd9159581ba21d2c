"""qosgate policy validate|show|schema"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qosgate.cli.exits import fail

if TYPE_CHECKING:
    from qosgate.policy.matching import Policy

app = typer.Typer(no_args_is_help=True, help="Check a policy, or print it or its schema.")


@app.command()
def validate(files: Annotated[list[Path], typer.Argument(help="Policy files; - is standard input.")]) -> None:
    """Check policies, and list each mistake with its line."""
    from datetime import UTC, datetime

    for file in files:
        policy = read_policy(file)
        typer.echo(f"{file}: valid (mode {policy.document.mode}, hash {policy.hash})")
        for index, exemption in enumerate(policy.document.exemptions):
            if exemption.expires and exemption.expires <= datetime.now(UTC).date():
                typer.echo(f"{file}: exemptions[{index}] {exemption.name!r} expired on {exemption.expires}")


@app.command()
def show(
    file: Annotated[Path | None, typer.Argument(help="A policy file; the default policy if none.")] = None,
) -> None:
    """Print a policy with its defaults filled in."""
    from qosgate import yamldoc

    typer.echo(yamldoc.dump(read_policy(file).document.spelled_out()), nl=False)


@app.command()
def schema() -> None:
    """Print the policy's JSON Schema."""
    import json

    from qosgate.policy.json_schema import json_schema

    typer.echo(json.dumps(json_schema(), indent=2))


def read_policy(file: Path | None) -> "Policy":
    from qosgate.policy.loading import MAX_BYTES, PolicyError, load_policy

    if file is None:
        return load_policy(b"")
    try:
        with sys.stdin.buffer if str(file) == "-" else file.open("rb") as source:
            return load_policy(source.read(MAX_BYTES + 1))
    except OSError as error:
        fail(f"{file}: {error.strerror}")
    except PolicyError as error:
        fail(*(f"{file}: {mistake}" for mistake in error.mistakes))
