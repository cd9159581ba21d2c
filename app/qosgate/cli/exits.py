"""How a command speaks and ends."""

import re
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
    import msgspec

    content = msgspec.json.format(msgspec.json.encode(value))
    # JSON lets the C1 controls through, and some terminals obey them.
    typer.echo(re.sub(rb"\xc2([\x80-\x9f])", lambda found: b"\\u%04x" % found[1][0], content))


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
