"""The options that say where Prometheus is, and how to log in to it."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qosgate.cli.options import option_group
from qosgate.commands.errors import CommandError

if TYPE_CHECKING:
    from qosgate.usage.sources.prometheus import Endpoint

TOKEN_VARIABLE = "QOSGATE_PROMETHEUS_TOKEN"


def _endpoint(
    prometheus: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Or a Service as NAMESPACE/NAME:PORT, or none.", show_default="the cluster's"),
    ] = None,
    prometheus_token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"A bearer token; or set {TOKEN_VARIABLE}.")
    ] = None,
    prometheus_header: Annotated[list[str] | None, typer.Option(metavar="'NAME: VALUE'", help="Repeatable.")] = None,
    prometheus_ca: Annotated[Path | None, typer.Option(metavar="FILE", help="The CA to trust.")] = None,
    prometheus_selector: Annotated[str, typer.Option(metavar="MATCHERS", help='Such as cluster="prod".')] = "",
    prometheus_timeout: Annotated[float, typer.Option(min=0.1, metavar="SECONDS", help="For each query.")] = 120,
) -> "Endpoint | None":
    """None for "none"."""
    from qosgate.usage.sources.prometheus import Endpoint, label_matchers

    try:
        headers, matchers = (
            _headers(prometheus_header or [], prometheus_token_file),
            label_matchers(prometheus_selector),
        )
        endpoint = Endpoint(*_address(prometheus), headers, prometheus_ca, matchers, prometheus_timeout)
    except (ValueError, OSError) as error:
        raise CommandError(f"{error}.") from None
    return None if prometheus == "none" else endpoint


with_prometheus = option_group(_endpoint)


def _address(text: str | None) -> tuple[str | None, str | None]:
    """A URL or a Service. No message repeats the text, which may hold a password."""
    if text is None or text == "none":
        return None, None
    if "@" in text:
        raise ValueError("Put credentials in --prometheus-header 'Authorization: Basic ...', not in the URL")
    if re.fullmatch(r"[a-z0-9-]+/(https?:)?[a-z0-9-]+:[a-z0-9-]+(/[\w-][\w.-]*)*/?", text):
        return None, text
    if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:[1-9][0-9]{0,4})?(/[^?#\s]*)?", text):
        raise ValueError(
            "--prometheus takes a URL such as https://prometheus.example.com/prefix, or NAMESPACE/NAME:PORT"
        )
    return text, None


def _headers(given: list[str], token_file: Path | None) -> dict[str, str]:
    token = (token_file.read_text("utf-8-sig") if token_file else os.environ.get(TOKEN_VARIABLE, "")).strip()
    headers, lines = {}, [f"Authorization: Bearer {token}"] if token else []
    for line in lines + given:
        # The value is left out of the message: it may be a secret.
        if not (header := re.fullmatch(r"([\w-]+):[ \t]*([ -~]*)", line, re.ASCII)):
            raise ValueError("Write a header as 'Name: value'. It and the token must each be one line of plain text")
        headers[header[1]] = header[2]
    return headers
