"""The text of a user's files."""

import codecs
import errno
import json
import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from qosgate.formats.yaml import YamlError, decode

STDIN = "-"
MAX_FILE_BYTES = 128 << 20

SUFFIXES = (".yaml", ".yml", ".json")

_MARKED_ENCODINGS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF32_LE: "utf-32-le", codecs.BOM_UTF32_BE: "utf-32-be"} | {
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


class Location(NamedTuple):
    file: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True, slots=True)
class Unread:
    file: str
    line: int | None
    message: str


@dataclass(frozen=True, slots=True, eq=False)
class Source:
    name: str
    text: str
    mark: bytes = b""
    """Its byte order mark."""
    encoding: str = "utf-8"
    line_end: str = "\n"
    """A bare carriage return, where each line feed of `text` stands for one."""

    def encoded(self, text: str) -> bytes:
        return self.mark + text.replace("\n", self.line_end).encode(self.encoding)


class Reader:
    """Reads each file once, under the first name that it is asked for by."""

    def __init__(self) -> None:
        self._known: dict[str, Source | Unread] = {}
        self.supposed: dict[str, str] = {}
        """By real path, the texts that are not on the disk."""

    def read(self, name: str) -> Source | Unread:
        key = real_path(name)
        if key not in self._known:
            self._known[key] = read_source(name)
        return self._known[key]

    def suppose(self, source: Source, text: str) -> None:
        """From now on the file reads as that text."""
        self._known[real_path(source.name)] = replace(source, text=text)
        self.supposed[real_path(source.name)] = text


def real_path(name: str) -> str:
    return name if name == STDIN else os.path.realpath(name)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def read_bytes(name: str | Path) -> bytes:
    """Raises `OSError`, also for a file that is too large."""
    with open(sys.stdin.fileno(), "rb", closefd=False) if name == STDIN else open(name, "rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise OSError(errno.EFBIG, f"The file is larger than {MAX_FILE_BYTES >> 20} MiB")
    return content


def read_source(name: str) -> Source | Unread:
    try:
        content = read_bytes(name)
        text = decode(content)
    except OSError as error:
        return Unread(name, None, f"{error.strerror}.{' Split it.' if error.errno == errno.EFBIG else ''}")
    except YamlError as error:
        return Unread(name, error.line, error.problem)
    mark = next(filter(content.startswith, _MARKED_ENCODINGS), b"")
    line_end = "\r" if "\r" in text and "\n" not in text else "\n"
    encoding = _MARKED_ENCODINGS.get(mark) or json.detect_encoding(content)
    return Source(name, text.replace(line_end, "\n"), mark, encoding, line_end)
