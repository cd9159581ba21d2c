"""How a command speaks and ends."""

import functools
import os
import re
import shutil
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Literal, NoReturn

import typer

from qosgate.commands.errors import CommandError
from qosgate.formats.text import printable

if TYPE_CHECKING:
    from qosgate.cluster.readers import OnProgress
    from qosgate.preview.workload import Preview

Threshold = Literal["denied", "changed", "warned", "kept", "never"]

FINDINGS = 1
UNREAD = 2

_PROGRESS_SECONDS = 5
_COLOUR = re.compile(r"\x1b\[[0-9]*m")


def print_lines(lines: Iterable[str]) -> None:
    text = "\n".join([*lines, ""])
    print_bytes(
        (text if sys.stdout.isatty() else _COLOUR.sub("", text)).encode(sys.stdout.encoding, "backslashreplace")
    )


def print_line(line: str) -> None:
    print_lines([line])


def print_bytes(content: bytes) -> None:
    """All of it, or an error. Python's own standard output, when unbuffered, takes a short write for a whole one."""
    try:
        with open(sys.stdout.fileno(), "wb", closefd=False) as output:
            output.write(content)
    except OSError as error:
        raise CommandError(f"Cannot write the output: {error.strerror}.") from None


def terminal_width() -> int | None:
    """None for a pipe, unless COLUMNS is set."""
    return max(shutil.get_terminal_size().columns, 40) if sys.stdout.isatty() or "COLUMNS" in os.environ else None


def print_json(value: object) -> None:
    import msgspec

    content = msgspec.json.format(msgspec.json.encode(value))
    # JSON lets the C1 controls through, and some terminals obey them.
    print_bytes(re.sub(rb"\xc2([\x80-\x9f])", lambda found: b"\\u%04x" % found[1][0], content) + b"\n")


def note(line: str) -> None:
    with suppress(OSError):  # There is nowhere left to say so.
        os.write(2, f"qosgate: {printable(line)}\n".encode(sys.stderr.encoding, "backslashreplace"))


class _ProgressLines:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def tell(self, description: str, done: int, total: int | None) -> None:
        if time.monotonic() - self._last >= _PROGRESS_SECONDS:
            self._last = time.monotonic()
            note(f"{description}: {done:,} of {total:,}." if total else f"{description}: {done:,}.")


_PROGRESS_LINES = _ProgressLines()


@contextmanager
def progress_bar(description: str) -> Iterator["OnProgress"]:
    """On standard error: a bar if that is a terminal, and otherwise a line now and then."""
    if not os.isatty(2):
        yield functools.partial(_PROGRESS_LINES.tell, description)
        return

    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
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
        except (typer.Exit, typer.Abort):
            raise
        except Exception as error:
            # Python's own status would be 1, which means a finding. The error's text could hold some of the input.
            where = traceback.extract_tb(error.__traceback__)[-1]
            cause = error.strerror if isinstance(error, OSError) else type(error).__name__
            note(f"The command failed with {cause} in {os.path.basename(where.filename)}, line {where.lineno}.")
            if os.environ.get("QOSGATE_TRACEBACK"):
                traceback.print_exc()
            raise typer.Exit(UNREAD) from None

    return run


def finish(
    previews: Iterable["Preview"], fail_on: Threshold, *, unread: bool = False, undone: bool = False
) -> NoReturn:
    """`undone` counts as a change, as a limit that could not be judged does."""
    if unread:
        raise typer.Exit(UNREAD)
    if undone and fail_on not in ("denied", "never"):
        raise typer.Exit(FINDINGS)
    raise typer.Exit(FINDINGS if fail_on != "never" and any(each.reaches(fail_on) for each in previews) else 0)
