"""Sorts the files that a user names into charts, what kustomizations use, and the rest, and reads each its own way."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

from qosgate.manifests.kustomize.builder import Builder, BuildOptions, Progress
from qosgate.manifests.kustomize.layout import Layout
from qosgate.manifests.kustomize.reader import read_kustomizations
from qosgate.manifests.read.files import read_file
from qosgate.manifests.read.helm import chart_of, read_chart
from qosgate.manifests.read.items import Inventory
from qosgate.manifests.read.paths import files_behind
from qosgate.manifests.read.sources import STDIN, Reader, Unread, real_path


@dataclass(frozen=True)
class Selection:
    """What to read, and how."""

    paths: Sequence[str]
    excludes: Sequence[str] = ()
    values: Sequence[str] = ()
    """For every chart."""
    build: BuildOptions = field(default_factory=BuildOptions)


class Tree:
    def __init__(self, selection: Selection, builder: Builder) -> None:
        self.selection = selection
        self.builder = builder
        self.reader = Reader()
        self.keeps_pod_specs = False
        self._files = list(files_behind(selection.paths, selection.excludes))
        self.named = {real_path(each): each for each in self._files if isinstance(each, str)}
        """By their real paths."""
        self.layout = Layout(self.reader, self.named)

    def take_inventory(self, default_namespace: str, *, with_bases: bool = False) -> Inventory:
        """`with_bases` also builds the kustomizations that others build on, since those may be deployed too."""
        inventory, charts = Inventory(keeps_pod_specs=self.keeps_pod_specs), dict[str, list[str]]()
        loose = {}
        for real, name in self.named.items():
            if name != STDIN and (chart := chart_of(name)):
                charts.setdefault(chart, []).append(name)
            else:
                loose[real] = name
        if self.reader.supposed:
            self.layout = Layout(self.reader, self.named)
        used = self.layout.files_in_use | set(map(real_path, self.selection.values if charts else ()))
        for file in self._files:
            if isinstance(file, Unread):
                read_file(inventory, file, default_namespace)
            elif real_path(file) in loose and real_path(file) not in used:
                read_file(inventory, self.reader.read(file), default_namespace)
        read_kustomizations(inventory, self.layout, self.builder, default_namespace, with_bases=with_bases)
        for chart, files in charts.items():
            read_chart(inventory, self.reader, chart, files, self.selection.values, default_namespace)
        inventory.unjudged = list(dict.fromkeys(inventory.unjudged))
        inventory.unread = list(dict.fromkeys(inventory.unread))
        return inventory


@contextmanager
def open_tree(selection: Selection, progress: Progress = lambda _: nullcontext(lambda *_: None)) -> Iterator[Tree]:
    with Builder(selection.build, progress) as builder:
        yield Tree(selection, builder)
