"""The annotation that keeps a limit from being raised twice.

A raised limit looks like any other, and comes back in a second call, a backup or a file that `fix` has written. So the
pod says what each was raised from, and to. Anybody can write that, and the most that it can do is keep a limit.
"""

from collections.abc import Mapping, Sequence

import msgspec

from qosgate.engine.quota_file import mounted_file
from qosgate.kube.blocks import Block, with_values
from qosgate.kube.pod import CPU, Pod, encode_json, json_decoder
from qosgate.kube.quantity import Quantity

RAISES_ANNOTATION = "qosgate.io/cpu-raised"
RAISE_BYTES = 200
"""The most that one entry adds to a pod's annotations."""


class Raise(msgspec.Struct, frozen=True, gc=False, rename={"old": "from", "new": "to"}):
    old: Quantity
    new: Quantity


Raises = Mapping[str | None, Raise]
"""By the block's name. In the annotation, the pod's own is under ""."""

_decode = json_decoder(dict[str, Raise])


def read_raises(pod: Pod) -> Raises:
    if (text := pod.metadata.annotations.get(RAISES_ANNOTATION)) is None:
        return {}
    try:
        return {name or None: each for name, each in _decode(text.encode()).items() if 0 < each.old <= each.new}
    except msgspec.DecodeError:
        return {}


def raises_text(raises: Raises) -> str:
    return encode_json({name or "": each for name, each in raises.items()}).decode()


def raises_of_a_bare_copy(pod: Pod, blocks: Sequence[Block]) -> Raises:
    """`kubectl debug --copy-to` drops every annotation. Mounts that have lost theirs tell that, and the old limits."""
    files = {block.name: file for block in blocks if block.container and (file := mounted_file(block.container))}
    if all(file.annotation in pod.metadata.annotations for file in files.values()):
        return {}
    limits = {block.name: limit for block in blocks if (limit := block.limits.get(CPU))}
    # A container with no limit of its own is shown the pod's.
    shown = {(name if name in limits else None): file.cpu for name, file in files.items()}
    return {name: Raise(min(shown.get(name, limit), limit), limit) for name, limit in limits.items()}


def raised_from(block: Block, raises: Raises) -> Quantity | None:
    """The author's limit, if the block's is still the one that qosgate made of it."""
    earlier = raises.get(block.name)
    return earlier.old if earlier and earlier.new == block.limits.get(CPU) else None


def before_raises(blocks: Sequence[Block], raises: Raises) -> Sequence[Block]:
    limits = {block.name: old for block in blocks if (old := raised_from(block, raises))}
    return with_values(blocks, "limits", CPU, limits) if limits else blocks
