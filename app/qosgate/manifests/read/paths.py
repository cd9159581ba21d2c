"""The files behind the paths that a user gives."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from pathspec import GitIgnoreSpec

from qosgate.manifests.read.sources import STDIN, SUFFIXES, Unread, real_path

KUSTOMIZATION_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")

_Ignores = list[tuple[str, GitIgnoreSpec]]
"""Each .gitignore with its folder, the innermost first."""


def files_behind(paths: Iterable[str], excludes: Sequence[str] = ()) -> Iterator[str | Unread]:
    """Each once. `excludes` are patterns as in .gitignore, from the working directory."""
    excluded, seen = GitIgnoreSpec.from_lines(each.removeprefix("./") for each in excludes), set()
    for given in paths:
        names = _walk(given) if os.path.isdir(given) else iter([given])
        for name in names:
            file = name.file if isinstance(name, Unread) else name
            if (real := real_path(file)) not in seen and (
                file == STDIN or not excluded.match_file(os.path.relpath(file))
            ):
                seen.add(real)
                yield name


@cache
def repository_of(folder: str) -> str | None:
    """For a submodule, the repository that holds it."""
    marker, parent = os.path.join(folder, ".git"), os.path.dirname(folder)
    if os.path.isdir(marker):
        return folder
    outer = repository_of(parent) if parent != folder else None
    return outer or (folder if os.path.exists(marker) else None)


def _walk(top: str) -> Iterator[str | Unread]:
    errors: list[OSError] = []
    visited, ignores_by_folder = set(), {top: _ignores_above(os.path.abspath(top))}
    for folder, subfolders, files in os.walk(top, onerror=errors.append, followlinks=True):
        ignores = _ignores_in(os.path.abspath(folder)) + ignores_by_folder.pop(folder)
        if (real := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        here = os.path.abspath(folder)
        subfolders[:] = sorted(
            name for name in subfolders if not (name.startswith(".") or _is_ignored(f"{here}/{name}/", ignores))
        )
        ignores_by_folder |= {os.path.join(folder, name): ignores for name in subfolders}
        for name in sorted(files):
            is_manifest = name.lower().endswith(SUFFIXES) or name in KUSTOMIZATION_NAMES
            if is_manifest and not name.startswith("._") and not _is_ignored(f"{here}/{name}", ignores):
                path = os.path.normpath(os.path.join(folder, name))
                # Opening a pipe or a device could wait for ever.
                is_special = os.path.exists(path) and not os.path.isfile(path)
                yield Unread(path, None, "It is not a regular file. Name it to have it read.") if is_special else path
    yield from (Unread(error.filename, None, f"{error.strerror}.") for error in errors)


def _ignores_above(folder: str) -> _Ignores:
    """None if they ignore the folder itself, since it was asked for by name."""
    repository = repository_of(folder)
    parents = [str(each) for each in Path(folder).parents if repository and each.is_relative_to(repository)]
    ignores = [each for parent in parents for each in _ignores_in(parent)]
    return [] if _is_ignored(f"{folder}/", ignores) else ignores


def _ignores_in(folder: str) -> _Ignores:
    try:
        file = Path(folder, ".gitignore")
        text = file.read_text("utf-8-sig", "replace") if file.is_file() else ""
        return [(folder, GitIgnoreSpec.from_lines(text.splitlines()))] if text else []
    except (OSError, ValueError):
        return []  # Too much is then read, which hides nothing.


def _is_ignored(path: str, ignores: _Ignores) -> bool:
    verdicts = (spec.check_file(path[len(folder) :].lstrip("/")).include for folder, spec in ignores)
    return next((each for each in verdicts if each is not None), False)
