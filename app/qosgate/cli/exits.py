"""Exit statuses, and the way out on input that cannot be used."""

from typing import NoReturn

import typer

FINDINGS = 1
UNREAD = 2


def fail(*lines: str) -> NoReturn:
    for line in lines:
        typer.echo(f"qosgate: {line if line.isprintable() else ascii(line)[1:-1]}", err=True)
    raise typer.Exit(UNREAD)
