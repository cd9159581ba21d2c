"""Builds kustomizations in a private copy of the files that they use, so that an edit is tried before it is made."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from qosgate.manifests.kustomize.layout import Kustomization, Layout
from qosgate.manifests.read.programs import ProgramError, output_of
from qosgate.manifests.read.sources import Source, real_path

Progress = Callable[[str], AbstractContextManager[Callable[[int, int | None], None]]]


class BuildOptions(NamedTuple):
    may_fetch: bool = False
    arguments: tuple[str, ...] = ()
    """More for `kustomize build`, such as those that turn plugins on."""


class Builder:
    def __init__(self, options: BuildOptions, progress: Progress) -> None:
        self.options, self._progress = options, progress
        self._folder = tempfile.TemporaryDirectory(prefix="qosgate-")
        self._root = real_path(self._folder.name)
        self._copied: dict[str, bytes | None] = {}
        """By real path, what stands in for a file, or None for the file itself."""
        self.marked: dict[str, str] = {}
        """By folder, the latest build with marks."""
        self._outputs: dict[tuple[str, frozenset[tuple[str, bytes]]], str | ProgramError] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    @cached_property
    def command(self) -> list[str] | None:
        if kustomize := shutil.which("kustomize"):
            return [kustomize, "build"]
        return [kubectl, "kustomize"] if (kubectl := shutil.which("kubectl")) else None

    def build(
        self, layout: Layout, wanted: Iterable[Kustomization], texts: Mapping[Source, str]
    ) -> dict[Kustomization, str | ProgramError]:
        """With `texts` in the place of those files. Nothing is built twice from the same input."""
        supposed = {**layout.reader.supposed, **{real_path(source.name): text for source, text in texts.items()}}
        contents = {path: text.encode() for path, text in supposed.items()}
        keys = {
            each: (each.folder, frozenset((path, contents[path]) for path in each.files & contents.keys()))
            for each in wanted
        }
        missing = [each for each, key in keys.items() if key not in self._outputs]
        for each in missing:
            self._copy(each, contents)
        if missing:
            self._outputs |= zip(map(keys.__getitem__, missing), self._run_all(missing), strict=True)
        return {each: self._outputs[key] for each, key in keys.items()}

    def _run_all(self, wanted: list[Kustomization]) -> list[str | ProgramError]:
        """The count runs on, since nobody knows how many rounds `fix` will take."""
        pool, outputs, earlier = ThreadPoolExecutor(os.cpu_count()), [], len(self._outputs)
        try:
            with self._progress("Kustomize builds") as progress:
                for output in pool.map(self._run, wanted):
                    outputs.append(output)
                    progress(earlier + len(outputs), earlier + len(wanted))
        finally:
            pool.shutdown(cancel_futures=True)
        return outputs

    def _run(self, kustomization: Kustomization) -> str | ProgramError:
        # As Flux builds. The copy holds nothing but what the kustomizations name.
        options = ["--load-restrictor=LoadRestrictionsNone", *self.options.arguments]
        try:
            command = [*(self.command or ()), *options, self._root + kustomization.folder]
            return output_of(command, may_fetch=self.options.may_fetch)
        except ProgramError as error:
            return ProgramError(str(error).replace(self._root, ""))

    def _copy(self, kustomization: Kustomization, contents: Mapping[str, bytes]) -> None:
        for real in kustomization.files:
            if real not in self._copied or self._copied[real] != contents.get(real):
                copy, self._copied[real] = Path(self._root + real), contents.get(real)
                copy.parent.mkdir(parents=True, exist_ok=True)
                if real in contents:
                    copy.write_bytes(contents[real])
                elif os.access(real, os.R_OK):
                    copy.write_bytes(Path(real).read_bytes())
                    copy.chmod(os.stat(real).st_mode & 0o700 | 0o600)  # A plugin has to stay executable.
        for each in kustomization.family:
            for path in (each.file, *(reference.path for reference in each.references)):
                self._link(path)

    def _link(self, path: str) -> None:
        """Each link on the way to it leads to the copy of its target."""
        for step in (*reversed(Path(path).parents), Path(path)):
            if step.is_symlink():
                link = Path(self._root + real_path(str(step.parent)), step.name)
                if not link.is_symlink():
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(self._root + real_path(str(step)))
