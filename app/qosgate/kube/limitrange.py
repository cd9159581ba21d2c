"""What the API server's LimitRanger does to a pod."""

from collections.abc import Container, Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from qosgate.kube.blocks import Block, pod_total
from qosgate.kube.pod import ApiStruct, Identity, ResourceList
from qosgate.kube.quantity import UNIT, Quantity


class LimitRangeItem(ApiStruct):
    type: str = ""
    min: ResourceList = {}
    max: ResourceList = {}
    default: ResourceList = {}
    default_request: ResourceList = {}
    max_limit_request_ratio: ResourceList = {}

    def refusing_key(self, resource: str, request: int | None, limit: int | None) -> str | None:
        least, most = self.min.get(resource), self.max.get(resource)
        ratio = self.max_limit_request_ratio.get(resource)
        if least is not None and (request is None or request < least or (limit is not None and limit < least)):
            return "min"
        if most is not None and (limit is None or max(limit, request or 0) > most):
            return "max"
        if ratio is not None and (not request or not limit or _exceeds(limit, request, ratio)):
            return "maxLimitRequestRatio"
        return None

    def highest_limits(self, resource: str, request: int) -> Iterator[tuple[str, int]]:
        """Each with the key that sets it."""
        if resource in self.max:
            yield "max", self.max[resource]
        if (ratio := self.max_limit_request_ratio.get(resource)) is not None:
            most = request * ratio // UNIT
            yield "maxLimitRequestRatio", most - 1 if most and _exceeds(most, request, ratio) else most


def _exceeds(limit: int, request: int, ratio: int) -> bool:
    """In floating point, as the server does it: the two disagree at the boundary."""
    return limit / request * 1000 > ratio


class LimitRangeSpec(ApiStruct):
    limits: tuple[LimitRangeItem, ...] | None = None

    def __post_init__(self) -> None:
        # There is at most one item of each of these types, and no bound on the others.
        self.limits = tuple(item for item in self.limits or () if item.type in ("Container", "Pod"))


class LimitRange(ApiStruct):
    metadata: Identity
    spec: LimitRangeSpec = msgspec.field(default_factory=LimitRangeSpec)

    def items(self, kind: str) -> list[LimitRangeItem]:
        return [item for item in self.spec.limits or () if item.type == kind]

    def keys_needing_limit(self, resource: str) -> list[str]:
        """The keys under which a pod with no limit is rejected."""
        items = self.items("Container") + self.items("Pod")
        keys = ["max"] if any(resource in item.max for item in items) else []
        if any(resource in item.max_limit_request_ratio for item in items):
            keys.append("maxLimitRequestRatio")
        return keys

    def has_default_limit(self, resource: str) -> bool:
        return any(resource in item.default for item in self.items("Container"))

    def refusing_key(
        self, blocks: Sequence[Block], resource: str, changed: Container[str | None] | None = None
    ) -> str | None:
        """With `changed`, the bounds on single containers are checked only for those."""
        for item in self.items("Container"):
            for block in [each for each in blocks if changed is None or each.name in changed]:
                request, limit = block.requests.get(resource), block.limits.get(resource)
                if block.container and (key := item.refusing_key(resource, request, limit)):
                    return key
        for item in self.items("Pod"):
            totals = pod_total(blocks, "requests", resource), pod_total(blocks, "limits", resource)
            if key := item.refusing_key(resource, *totals):
                return key
        return None


def default_limits(resource: str, limit_ranges: Iterable[LimitRange]) -> set[Quantity | None]:
    """Where there are several, the API server may fill in any."""
    items = [item for each in limit_ranges for item in each.items("Container")]
    return {item.default.get(resource) or item.max.get(resource) for item in items} - {None}


def would_replace_limit(blocks: Iterable[Block], resource: str, defaults: Iterable[Quantity | None]) -> bool:
    """Whether some written limit would come back as another, were it removed."""
    written = {block.written.limits.get(resource) for block in blocks if block.written} - {None}
    return any(limit != default for default in defaults for limit in written)


def supplier_of_limit(block: Block, resource: str, limit_ranges: Iterable[LimitRange]) -> LimitRange | None:
    """The LimitRange whose default the block's limit is. An author who wrote the same value looks no different."""
    if not (block.container and (limit := block.limits.get(resource))):
        return None
    return next((each for each in limit_ranges if limit in default_limits(resource, [each])), None)


def with_defaults(blocks: list[Block], limit_ranges: Iterable[LimitRange]) -> list[Block]:
    for limit_range in limit_ranges:
        for item in limit_range.items("Container"):
            # A stored item is already completed in this way, but one from a file is not.
            limits = {**item.max, **item.default}
            requests = {**item.min, **limits, **item.default_request}
            blocks = [
                replace(block, limits=limits | block.limits, requests=requests | block.requests)
                if block.container
                else block
                for block in blocks
            ]
    return blocks
