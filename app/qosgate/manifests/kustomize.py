"""Kustomize's patches look like workloads but are only parts of them: a limit in one has its request elsewhere."""

from functools import cache
from pathlib import Path

from qosgate.formats.yaml import decode, load_yaml

_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")


def is_patch(file: str) -> bool:
    path = Path(file).resolve()
    return any(path in _patches_of(folder) for folder in path.parents)


@cache
def _patches_of(folder: Path) -> set[Path]:
    found = set()
    for name in _NAMES:
        try:
            [kustomization] = filter(None, load_yaml(decode((folder / name).read_bytes())))
            entries = [*(kustomization.get("patches") or ()), *(kustomization.get("patchesStrategicMerge") or ())]
            paths = [each.get("path", "") if isinstance(each, dict) else each for each in entries]
            found |= {(folder / each).resolve() for each in paths if "\n" not in each}
        except (OSError, ValueError, AttributeError, TypeError):
            continue  # There is none, or none that Kustomize would take either.
    return found
