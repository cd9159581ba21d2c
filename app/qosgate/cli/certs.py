"""qosgate certs"""

from pathlib import Path
from typing import Annotated

import typer

from qosgate.cli.exits import fail


def certs(
    directory: Annotated[Path, typer.Option("--dir", help="Where to write ca.crt, tls.crt and tls.key.")] = Path(
        "certs"
    ),
    name: Annotated[
        list[str] | None, typer.Option(help="A DNS name or IP address; repeatable.  [default: loopback]")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that are already there.")] = False,
) -> None:
    """Make a development CA and a serving pair."""
    from datetime import UTC, datetime

    from qosgate.tls.issuing import issue

    names = name or ["localhost", "127.0.0.1", "::1"]
    try:
        issued = issue(names, datetime.now(UTC))
        files = {
            directory / "ca.crt": issued.ca,
            directory / "tls.crt": issued.certificate,
            directory / "tls.key": issued.key,
        }
        if not force and (existing := [str(path) for path in files if path.exists()]):
            fail(f"{', '.join(existing)} would be overwritten; pass --force to allow that")
        directory.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            path.unlink(missing_ok=True)
            path.touch(0o600 if path.suffix == ".key" else 0o644)
            path.write_bytes(content)
    except (OSError, ValueError) as error:
        fail(str(error))
    typer.echo(f"Wrote ca.crt, tls.crt and tls.key to {directory}, for {', '.join(names)}.")
