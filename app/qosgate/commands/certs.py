"""Writes a development CA and a serving pair."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from qosgate.commands.errors import CommandError
from qosgate.tls.issuing import issue


def write_certificates(directory: Path, names: Sequence[str], *, overwrite: bool = False) -> None:
    paths = [directory / name for name in ("ca.crt", "tls.crt", "tls.key")]
    if not overwrite and (existing := [str(path) for path in paths if path.exists()]):
        raise CommandError(f"{', '.join(existing)} would be overwritten. Pass --force to allow that.")
    try:
        issued = issue(names, datetime.now(UTC))
        directory.mkdir(parents=True, exist_ok=True)
        for path, content in zip(paths, issued, strict=True):
            path.unlink(missing_ok=True)
            path.touch(0o600 if path.suffix == ".key" else 0o644)
            path.write_bytes(content)
    except (OSError, ValueError) as error:
        raise CommandError(f"Cannot make the certificates: {error}.") from None
