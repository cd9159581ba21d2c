"""The files behind the paths that a user gives."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from qosgate.formats.yaml import YamlError, decode

STDIN = "-"
MAX_FILE_BYTES = 128 << 20

SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True, slots=True)
class Unread:
    file: str
    line: int | None
    message: str


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    text: str
    encoding: str

    def replace_with(self, text: str) -> None:
        """Atomically, keeping the file's mode, and through a symbolic link rather than over it."""
        path = Path(self.name).resolve()
        if decode(path.read_bytes()) != self.text:
            raise OSError("it has changed since it was read")
        with tempfile.TemporaryDirectory(prefix=".qosgate-", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            with draft.open("wb") as file:
                file.write(text.encode(self.encoding))
                file.flush()
                os.fsync(file.fileno())
            if hasattr(os, "geteuid") and os.geteuid() == 0:
                os.chown(draft, path.stat().st_uid, path.stat().st_gid)
            shutil.copymode(path, draft)
            draft.replace(path)


def read_sources(paths: Iterable[str]) -> Iterator[Source | Unread]:
    seen = set()
    for given in paths:
        for name in _walk(given) if os.path.isdir(given) else [given]:
            if isinstance(name, Unread):
                yield name
            elif (real := os.path.realpath(name)) not in seen:
                seen.add(real)
                yield _read(name)


def _walk(top: str) -> Iterator[str | Unread]:
    errors: list[OSError] = []
    visited = set()
    for folder, subfolders, files in os.walk(top, onerror=errors.append, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in sorted(files):
            if name.lower().endswith(SUFFIXES) and not name.startswith("._"):
                yield os.path.normpath(os.path.join(folder, name))
    yield from (Unread(error.filename, None, f"{error.strerror}.") for error in errors)


def _read(name: str) -> Source | Unread:
    try:
        with sys.stdin.buffer if name == STDIN else open(name, "rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            return Unread(name, None, f"The file is larger than {MAX_FILE_BYTES >> 20} MiB. Split it.")
        return Source(name, decode(content), json.detect_encoding(content))
    except OSError as error:
        return Unread(name, None, f"{error.strerror}.")
    except YamlError as error:
        return Unread(name, error.line, error.problem)
