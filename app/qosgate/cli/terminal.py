"""How a command speaks and ends."""

import functools
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal, NoReturn

import typer

from qosgate.commands.errors import CommandError
from qosgate.formats.text import printable

if TYPE_CHECKING:
    from qosgate.cluster.reading import Progress
    from qosgate.preview.workload import Preview

Threshold = Literal["denied", "changed", "warned", "kept", "never"]

FINDINGS = 1
UNREAD = 2


def print_lines(lines: Iterable[str]) -> None:
    typer.echo("\n".join(lines))  # Which drops the colours unless this is a terminal.


def terminal_width() -> int | None:
    """None for a pipe, unless COLUMNS is set."""
    return max(shutil.get_terminal_size().columns, 40) if sys.stdout.isatty() or "COLUMNS" in os.environ else None


def print_json(value: object) -> None:
    import msgspec

    content = msgspec.json.format(msgspec.json.encode(value))
    # JSON lets the C1 controls through, and some terminals obey them.
    typer.echo(re.sub(rb"\xc2([\x80-\x9f])", lambda found: b"\\u%04x" % found[1][0], content))


def note(line: str) -> None:
    typer.echo(f"qosgate: {printable(line)}", err=True)


@contextmanager
def progress_bar(description: str) -> Iterator["Progress"]:
    """On standard error, and only if that is a terminal."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def printing_errors(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(*arguments: object, **options: object) -> None:
        try:
            command(*arguments, **options)
        except CommandError as error:
            for line in error.args:
                note(line)
            raise typer.Exit(UNREAD) from None

    return run


def finish(previews: Iterable["Preview"], fail_on: Threshold, *, unread: bool = False) -> NoReturn:
    if unread:
        raise typer.Exit(UNREAD)
    raise typer.Exit(FINDINGS if fail_on != "never" and any(each.reaches(fail_on) for each in previews) else 0)
