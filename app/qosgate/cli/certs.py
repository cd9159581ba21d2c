"""qosgate certs"""

from pathlib import Path
from typing import Annotated

import typer

from qosgate.cli.terminal import print_line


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
    from qosgate.commands.certs import write_certificates

    names = name or ["localhost", "127.0.0.1", "::1"]
    write_certificates(directory, names, overwrite=force)
    print_line(f"Wrote ca.crt, tls.crt and tls.key to {directory}, for {', '.join(names)}.")
