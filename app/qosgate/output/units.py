"""Numbers as people read them. No data is never shown as a zero."""

from qosgate.formats.text import plural
from qosgate.usage.containers import ContainerUsage

NO_DATA = "no data"


def cores(value: float | None, absent: str = NO_DATA) -> str:
    if value is None:
        return absent
    if 0 < value < 0.0005:
        return "<1m"
    millicores = round(value * 1000)
    return f"{millicores}m" if millicores % 1000 or not millicores else str(millicores // 1000)


def whole_cores(value: float | None) -> str:
    if value is None:
        return NO_DATA
    return f"{value:,.{2 if abs(value) < 10 else 1}f}".rstrip("0").removesuffix(".")


def memory(value: float | None, absent: str = NO_DATA) -> str:
    if value is None:
        return absent
    if abs(value) >= 10 * 2**30 or (value and value % 2**30 == 0):
        return f"{value / 2**30:,.1f}".removesuffix(".0") + "Gi"
    return f"{value / 2**20:.0f}Mi"


def share(ratio: float | None, absent: str = NO_DATA) -> str:
    if ratio is None:
        return absent
    return "<0.1%" if 0 < ratio < 0.001 else f"{ratio:.1%}"


def throttling_now(container: ContainerUsage) -> str:
    return share(container.throttle_ratio_now) if container.declared.cpu_limit else "no limit"


def duration(seconds: int) -> str:
    sizes = (86_400, "day"), (3600, "hour"), (60, "minute")
    size, unit = next((each for each in sizes if seconds >= each[0]), (1, "second"))
    number = f"{seconds / size:.1f}".removesuffix(".0")
    return f"{number} {plural(unit, float(number))}"
