"""Replaces a user's files: all that belong together or none, each atomically and with all that it had."""

import contextlib
import os
import shutil
import signal
import stat
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from qosgate.manifests.read.sources import STDIN, Source, is_within, real_path


class WriteError(Exception):
    def __init__(self, source: Source, error: OSError) -> None:
        super().__init__(f"Cannot write the file: {error.strerror or error}.")
        self.source = source


def why_unwritable(name: str, paths: Sequence[str]) -> str | None:
    """`paths` are those that the user gave."""
    if name == STDIN:
        return None
    real = real_path(name)
    trees = [real_path(each if os.path.isdir(each) else os.path.dirname(each) or ".") for each in paths]
    if not any(is_within(real, tree) for tree in trees):
        return f"{name} is a link to {real}, which is outside the paths that were given. Name that path instead."
    status = os.stat(real)
    if not stat.S_ISREG(status.st_mode):
        return f"{name} is not a regular file. Send it to standard input instead."
    if not (status.st_mode & 0o222 and os.access(real, os.W_OK)):
        return f"{name} is read-only. Make it writable first."
    if status.st_nlink > 1:
        return f"{name} has another hard link, which would keep the old text. Make it a file of its own first."
    return None


def replace_together(texts: Mapping[Source, str], written: list[Source]) -> None:
    """Adds to `written` as it goes, so that the list is true whenever Ctrl-C comes."""
    with contextlib.ExitStack() as stack:
        drafts = {}
        for source, text in texts.items():
            with _blaming(source):
                drafts[source] = stack.enter_context(_drafted(source, text))
        with _uninterrupted():
            for source, draft in drafts.items():
                with _blaming(source):
                    draft.replace(real_path(source.name))
                written.append(source)


@contextlib.contextmanager
def _drafted(source: Source, text: str) -> Iterator[Path]:
    path = Path(real_path(source.name))
    if path.read_bytes() != source.encoded(source.text):
        raise OSError("it has changed since it was read")
    with tempfile.TemporaryDirectory(prefix=".qosgate-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        with draft.open("wb") as file:
            file.write(source.encoded(text))
            file.flush()
            os.fsync(file.fileno())
        _copy_permissions(path, draft)
        yield draft


def _copy_permissions(original: Path, draft: Path) -> None:
    if hasattr(os, "chown"):
        status = original.stat()
        with contextlib.suppress(PermissionError):
            os.chown(draft, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
    if hasattr(os, "removexattr"):
        with contextlib.suppress(OSError):
            os.removexattr(draft, "system.posix_acl_access")  # The folder's default, which the original may lack.
    shutil.copystat(original, draft)
    os.utime(draft)


@contextlib.contextmanager
def _blaming(source: Source) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(source, error) from error


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C takes effect afterwards."""
    interrupts: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if interrupts:
        raise KeyboardInterrupt
