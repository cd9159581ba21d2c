"""The findings that a repository has accepted for now. None is known by its line, or by its wording."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

import msgspec

from qosgate.formats.text import printable
from qosgate.formats.yaml import decode
from qosgate.manifests.read.limits import Unjudged
from qosgate.manifests.read.sources import STDIN, read_bytes
from qosgate.manifests.results import CheckResult
from qosgate.preview.workload import Preview


class _Entry(msgspec.Struct, frozen=True, order=True, omit_defaults=True, rename="camel"):
    file: str
    subject: str
    outcome: str
    built_by: str = ""
    container: str = ""
    rule: str = ""
    reason: str = ""


class _Baseline(msgspec.Struct):
    version: Literal[1]
    findings: list[_Entry]


def write_baseline(path: Path, result: CheckResult) -> None:
    """Raises `OSError`, or `ValueError` rather than write over any other file."""
    if path.is_file() and path.stat().st_size:
        try:
            _read(path)
        except ValueError:
            raise ValueError("that file is no baseline, and would be lost. Name another, or delete it") from None
    entries = [entry for each in result.previews for entry in _entries(path, each) if entry.outcome != "exempt"]
    entries += [_unjudged_entry(path, each) for each in result.unjudged]
    # One a line, so that a change of the file shows what was accepted.
    lines = ",\n".join(f"  {msgspec.json.encode(each).decode()}" for each in sorted(entries))
    path.write_text(f'{{"version": 1, "findings": [\n{lines}\n]}}\n', "utf-8")


def without_baseline(path: Path, result: CheckResult) -> CheckResult:
    """Raises `OSError` or `ValueError`."""
    known = Counter(_read(path).findings)
    total = known.total()

    def is_new(entry: _Entry) -> bool:
        if known[entry] == 0:
            return True
        known[entry] -= 1
        return False

    previews = [
        replace(
            each,
            findings=[one for one, entry in zip(each.findings, _entries(path, each), strict=True) if is_new(entry)],
        )
        for each in result.previews
    ]
    unjudged = [each for each in result.unjudged if is_new(_unjudged_entry(path, each))]
    return replace(result, previews=previews, unjudged=unjudged, in_baseline=total - known.total())


def _read(path: Path) -> _Baseline:
    return msgspec.json.decode(decode(read_bytes(path)), type=_Baseline)


def _entries(baseline: Path, judged: Preview) -> Iterator[_Entry]:
    workload = judged.workload
    file, built_by = _from(baseline, workload.file or ""), workload.built_by and _from(baseline, workload.built_by)
    subject = f"{workload.kind} {workload.namespace}/{workload.name}"
    for each in judged.findings:
        yield _Entry(file, subject, each.outcome, built_by, each.container or "", each.rule, each.reason.code)


def _unjudged_entry(baseline: Path, unjudged: Unjudged) -> _Entry:
    return _Entry(_from(baseline, unjudged.file), unjudged.subject, "unjudged")


def _from(baseline: Path, name: str) -> str:
    """So that it holds from any working directory, and in any clone."""
    return name if name == STDIN else printable(Path(os.path.relpath(name, baseline.parent)).as_posix())
