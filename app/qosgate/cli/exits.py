"""How a command speaks and ends."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NoReturn

import typer

from qosgate.cli.options import Threshold
from qosgate.plaintext import printable

if TYPE_CHECKING:
    from qosgate.policy.preview import Preview

FINDINGS = 1
UNREAD = 2


def print_lines(lines: Iterable[str]) -> None:
    typer.echo("\n".join(lines))  # Which drops the colours unless this is a terminal.


def print_json(value: object) -> None:
    import json

    import msgspec

    typer.echo(json.dumps(msgspec.to_builtins(value), indent=2))


def note(line: str) -> None:
    typer.echo(f"qosgate: {printable(line)}", err=True)


def fail(*lines: str) -> NoReturn:
    for line in lines:
        note(line)
    raise typer.Exit(UNREAD)


def finish(previews: Iterable["Preview"], fail_on: Threshold, *, unread: bool = False) -> NoReturn:
    if unread:
        raise typer.Exit(UNREAD)
    raise typer.Exit(FINDINGS if fail_on != "never" and any(each.reaches(fail_on) for each in previews) else 0)


def namespaced(text: str | None, option: str) -> tuple[str, str] | None:
    if text is None:
        return None
    namespace, _, name = text.partition("/")
    if not namespace or not name or "/" in name:
        fail(f"{option} takes NAMESPACE/NAME, not {text!r}")
    return namespace, name
