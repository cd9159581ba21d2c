"""The settings that hold for a pod: the base policy with its overrides laid over it."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from qosgate.policy.schema import Override, Rules, Settings

KeyPath = tuple[str | int, ...]


class Contradiction(NamedTuple):
    path: KeyPath
    message: str


def with_overrides(base: Settings, overrides: Iterable[Override]) -> Settings:
    """Raises `pydantic.ValidationError` for a mistake in an override's rules."""
    merged = base.model_dump(include={"mode", "rules"}, by_alias=True, exclude_unset=True)
    for override in overrides:
        merged = _merge(merged, override.settings)
    return Settings.model_validate(merged)


def contradictions(rules: Rules) -> Iterator[Contradiction]:
    cpu_limit, allowed, defaults = rules.cpu_limit, set(rules.qos.allowed), rules.requests.defaults
    if cpu_limit.action == "forbid" and allowed == {"Guaranteed"}:
        yield Contradiction(
            ("qos", "allowed"), "only Guaranteed is allowed, which needs the CPU limits that cpuLimit forbids"
        )
    demotes = cpu_limit.changes_limits and cpu_limit.guaranteed != "keep"
    if demotes and "Guaranteed" in allowed and "Burstable" not in allowed:
        yield Contradiction(
            ("qos", "allowed"),
            f"Burstable is not allowed, but cpuLimit.guaranteed: {cpu_limit.guaranteed} makes Guaranteed pods so",
        )
    if rules.memory_limit.missing == "fromRequest" and defaults.memory:
        yield Contradiction(
            ("memoryLimit", "missing"),
            f"fromRequest would turn the default memory request {defaults.memory} into a limit that nobody chose",
        )
    for resource, bounds in rules.bounds.by_resource():
        least, default = bounds.min_request, getattr(defaults, resource)
        where: KeyPath = ("requests", "defaults", resource)
        if default and least and default < least:
            yield Contradiction(where, f"the default {default} is below bounds.{resource}.minRequest ({least})")
        if default and bounds.max_request and default > bounds.max_request:
            yield Contradiction(
                where, f"the default {default} is above bounds.{resource}.maxRequest ({bounds.max_request})"
            )
        for key, most in (("maxRequest", bounds.max_request), ("maxLimit", bounds.max_limit)):
            if least and most and least > most:
                yield Contradiction(("bounds", resource, key), f"{key} {most} is below minRequest {least}")


def _merge(below: Any, above: Any) -> Any:
    if not isinstance(below, dict) or not isinstance(above, dict):
        return above
    return below | {key: _merge(below.get(key), value) for key, value in above.items()}
