"""What a set of files holds: workloads, the objects that constrain them, and what could not be read."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from qosgate.engine.facts import Constraint
from qosgate.formats.yaml import YamlError, YamlMapping
from qosgate.kube.autoscaler import Autoscaler
from qosgate.kube.limitrange import LimitRange
from qosgate.kube.namespace import Namespace
from qosgate.kube.pod import Metadata, from_builtins
from qosgate.kube.quota import Quota
from qosgate.kube.workloads import WORKLOAD_KINDS, Workload, pod_of
from qosgate.manifests.documents import TEMPLATE_ADVICE, documents_in
from qosgate.manifests.kustomize import is_patch
from qosgate.manifests.sources import STDIN, Source, Unread, read_sources
from qosgate.patching.documents import Path

_CONSTRAINTS: dict[str, type[Constraint]] = {
    "Namespace": Namespace,
    "LimitRange": LimitRange,
    "ResourceQuota": Quota,
    "HorizontalPodAutoscaler": Autoscaler,
}
_API_VERSIONS: dict[str, tuple[str, ...]] = {
    **{kind: (each.api_version,) for kind, each in WORKLOAD_KINDS.items()},
    **dict.fromkeys(_CONSTRAINTS, ("v1",)),
    "HorizontalPodAutoscaler": ("autoscaling/v2", "autoscaling/v1"),
}
_KINDS_BY_LOWER_CASE = {kind.lower(): kind for kind in _API_VERSIONS}
_SIGNS_OF_PODS = {"containers", "template", "jobTemplate"}
_CONSTRAINT_KIND = re.compile(r"\b(LimitRange|ResourceQuota|HorizontalPodAutoscaler)\b")
_PROBLEM_AND_PATH = re.compile(r"(.*?)(?: - at `\$([^`]*)`)?", re.DOTALL)
_PATH_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")


@dataclass(frozen=True, slots=True)
class Place:
    """Where a workload is written: its document's span in the source, and its path in that document."""

    source: Source
    start: int
    end: int
    path: Path


class Doubt(NamedTuple):
    """Why a constraint may have been missed."""

    cause: str
    remedy: str


@dataclass
class Inventory:
    workloads: list[tuple[Workload, Place]] = field(default_factory=list)
    constraints: list[Constraint] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    passed_over: Counter[tuple[str, str]] = field(default_factory=Counter)
    """What makes pods but cannot be judged here, and what to do instead."""
    lacks_a_namespace: bool = False
    doubt: Doubt | None = None
    is_policy_unknown: bool = False

    def stray_constraint(self) -> str | None:
        """One that Kustomize or `kubectl -n` may yet bring into a workload's namespace."""
        inhabited = {workload.namespace for workload, _ in self.workloads}
        for each in self.constraints if self.lacks_a_namespace and inhabited else ():
            if not isinstance(each, Namespace) and each.metadata.namespace not in inhabited:
                kind = next(kind for kind, shape in _CONSTRAINTS.items() if isinstance(each, shape))
                return f"{kind} {each.metadata.namespace}/{each.metadata.name}"
        return None


def take_inventory(paths: Iterable[str], default_namespace: str) -> Inventory:
    inventory = Inventory()
    for source in read_sources(paths):
        known_unread = len(inventory.unread)
        if isinstance(source, Unread):
            inventory.unread.append(source)
        elif source.name != STDIN and is_patch(source.name):
            inventory.passed_over[
                "Kustomize patches", "Run `kustomize build ... | qosgate check -` for their result."
            ] += 1
        else:
            inventory.sources.append(source)
            _read_source(inventory, source, default_namespace)
        if len(inventory.unread) > known_unread and (
            isinstance(source, Unread) or _CONSTRAINT_KIND.search(source.text)
        ):
            cause = f"{inventory.unread[-1].file} could not be read and may hold a quota, LimitRange or autoscaler"
            inventory.doubt = Doubt(cause, "Correct that file first.")
    return inventory


def _read_source(inventory: Inventory, source: Source, default_namespace: str) -> None:
    has_content = False
    for document in documents_in(source):
        if isinstance(document, Unread):
            inventory.unread.append(document)
            has_content = True
            continue
        has_content |= isinstance(document.value, dict) and "kind" in document.value
        for path, manifest in _objects(document.value, ()):
            try:
                found = _read(manifest, source.name, default_namespace)
            except YamlError as error:
                inventory.unread.append(Unread(source.name, error.line, error.problem))
                has_content = True
                continue
            if found is None:
                if "kind" in manifest and _makes_pods(manifest):
                    what = f"{manifest['kind']!s:.60}, a custom resource"
                    inventory.passed_over[what, "Run `qosgate scan` to judge its pods."] += 1
                continue
            has_content = True
            if not isinstance(found, Namespace):
                inventory.lacks_a_namespace |= not manifest["metadata"].get("namespace")
            if isinstance(found, Workload):
                inventory.workloads.append((found, Place(source, document.start, document.end, path)))
            else:
                inventory.constraints.append(found)
    if source.name == STDIN and not has_content:
        message = "Standard input holds no Kubernetes object. Did the command before the pipe fail?"
        inventory.unread.append(Unread(STDIN, None, message))


def _makes_pods(manifest: YamlMapping) -> bool:
    return isinstance(spec := manifest.get("spec"), dict) and not _SIGNS_OF_PODS.isdisjoint(spec)


def _objects(value: Any, path: Path) -> Iterator[tuple[Path, YamlMapping]]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _objects(item, (*path, index))
    elif isinstance(value, YamlMapping):
        kind, items = str(value.get("kind")), value.get("items")
        if not (kind.endswith("List") and isinstance(items, list)):
            yield path, value
            return
        # The items of a PodList, as the API server sends it, do not repeat their kind.
        for item in items:
            if kind != "List" and isinstance(item, dict) and "kind" not in item:
                item.update(kind=kind.removesuffix("List"), apiVersion=value.get("apiVersion"))
        yield from _objects(items, (*path, "items"))


def _read(manifest: YamlMapping, file: str, default_namespace: str) -> Workload | Constraint | None:
    """None for an object of another kind, or YAML that is not Kubernetes' at all."""
    kind = _kind(manifest)
    if kind is None:
        return None
    where: Path = ("metadata",)
    try:
        metadata = from_builtins(manifest.get("metadata") or {}, Metadata)
        namespace = metadata.namespace or default_namespace
        if kind in _CONSTRAINTS:
            where = ()
            constraint: Constraint = from_builtins(manifest, _CONSTRAINTS[kind])
            constraint.metadata.namespace = namespace
            return constraint
        where = WORKLOAD_KINDS[kind].template_path
        pod = pod_of(kind, manifest)
    except msgspec.ValidationError as error:
        raise _located(str(error), manifest, where) from None
    if any("{{" in text for text in (metadata.name, namespace, *(each.image for each in pod.spec.containers))):
        raise YamlError(manifest.line, TEMPLATE_ADVICE)
    if not (metadata.name or metadata.generate_name):
        raise YamlError(manifest.line, f"The {kind} has no metadata.name.")
    return Workload(kind, namespace, metadata.name or metadata.generate_name, pod, file, manifest.line)


def _kind(manifest: YamlMapping) -> str | None:
    written, api_version = manifest.get("kind"), manifest.get("apiVersion")
    if written is None and "metadata" in manifest and (_makes_pods(manifest) or (api_version and "spec" in manifest)):
        raise YamlError(manifest.line, "The object has no kind.")
    kind, group = _KINDS_BY_LOWER_CASE.get(str(written).lower()), str(api_version).rpartition("/")[0]
    if "." in group and not (kind and group.endswith(".k8s.io")):
        return None
    if kind is None and api_version and _makes_pods(manifest):
        raise YamlError(manifest.line, f"{api_version!s:.40} has no kind {written!r:.40}.")
    if kind is None or not (api_version or "spec" in manifest):
        return None
    if written != kind or api_version not in _API_VERSIONS[kind]:
        expected = f"apiVersion: {_API_VERSIONS[kind][0]} and kind: {kind}"
        raise YamlError(manifest.line, f"Kubernetes serves no {written} in {api_version!s:.40}. Use {expected}.")
    return kind


def _located(message: str, manifest: YamlMapping, where: Path) -> YamlError:
    """Turn the decoder's "problem - at `$.path`" into a line and the path from the object's root."""
    problem, dotted = _PROBLEM_AND_PATH.fullmatch(message).groups("")  # type: ignore[union-attr]
    line, value = manifest.line, manifest
    for step in (*where, *(key or int(index) for key, index in _PATH_STEP.findall(dotted))):
        try:
            value = value[step]  # type: ignore[index]
        except (LookupError, TypeError):
            break
        line = getattr(value, "line", line)
    if "{{" in problem:
        return YamlError(line, TEMPLATE_ADVICE)
    path = "".join(f".{step}" for step in where) + dotted.replace("[...]", "")
    hint = " Put it in quotes." if re.fullmatch("Expected `str`, got `(int|float|bool)`", problem) else ""
    return YamlError(line, f"{path.lstrip('.') or 'The object'} is not valid: {problem}.{hint}")
