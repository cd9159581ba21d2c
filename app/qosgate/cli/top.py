"""qosgate top"""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from qosgate.cli import options
from qosgate.cli.prometheus import with_prometheus
from qosgate.cli.terminal import UNREAD, print_bytes, print_json, print_lines, terminal_width
from qosgate.client.access import Access

if TYPE_CHECKING:
    from qosgate.usage.sources.prometheus import Endpoint

_LISTED = 10


@options.with_access
@with_prometheus
def top(
    endpoint: "Endpoint | None",
    access: Access,
    namespace: options.OneNamespace = None,
    all_namespaces: options.AllNamespaces = False,
    seconds: options.Seconds = options.SECONDS,
    listed: Annotated[
        int | None, typer.Option("--top", min=1, help="Rows in each list.", show_default=f"{_LISTED} in the text")
    ] = None,
    policy: options.PolicyFile = None,
    policy_configmap: options.PolicyConfigMap = None,
    output: Annotated[Literal["text", "json", "csv"], typer.Option("--output", "-o")] = "text",
) -> None:
    """Show who is throttled now, from the kubelets' own counters. It needs nothing installed."""
    from qosgate.commands.top import top
    from qosgate.output.terminal import Page
    from qosgate.output.top import top_text
    from qosgate.output.top_data import top_csv, top_json

    inputs = options.inputs(policy, policy_configmap, namespace, access)
    result = top(inputs, endpoint, seconds, all_namespaces=all_namespaces)
    if output == "json":
        print_json(top_json(result, listed))
    elif output == "csv":
        print_bytes(top_csv(result, listed).encode())
    else:
        scope = options.same_scope(namespace, all_namespaces, policy, policy_configmap)
        print_lines(top_text(result, scope, listed or _LISTED, Page(terminal_width())))
    if result.history.problems:
        raise typer.Exit(UNREAD)
