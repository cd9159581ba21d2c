"""qosgate explain"""

from typing import Annotated

import typer

from qosgate.cli import options
from qosgate.cli.terminal import finish, note, print_json, print_lines
from qosgate.client.access import Access
from qosgate.commands.errors import CommandError


@options.with_access
def explain(
    access: Access,
    targets: Annotated[
        list[str],
        typer.Argument(
            metavar="[PATH]... [KIND/NAME]", help="Files, a workload in them, or a workload in the cluster alone."
        ),
    ],
    node_memory: Annotated[str, typer.Option(metavar="QUANTITY", help="The node's size, for OOM scores.")] = "16Gi",
    policy: options.PolicyFile = None,
    policy_configmap: options.PolicyConfigMap = None,
    output: options.TextOrJson = "text",
    fail_on: options.FailOn = "changed",
    namespace: options.OneNamespace = None,
    values: options.Values = None,
    fetch: options.Fetch = False,
    kustomize_options: options.KustomizeOptions = None,
    cluster: options.UseCluster = False,
) -> None:
    """Show what happens to a workload, and why it still has a limit."""
    from qosgate.commands.explain import explain
    from qosgate.output.check import unread_line
    from qosgate.output.explain import explain_json, explain_text
    from qosgate.policy.schema import memory_quantity

    try:
        node_size = memory_quantity(node_memory)
    except ValueError as error:
        raise CommandError(f"--node-memory {error}.") from None
    inputs = options.inputs(policy, policy_configmap, namespace, access)
    result = explain(options.selection(targets, None, values, fetch, kustomize_options), inputs, use_cluster=cluster)
    for each in result.unread:
        note(unread_line(each))
    if not result.previews:
        raise CommandError(f"There is no workload that matches {' '.join(targets)}.")
    if output == "json":
        print_json(explain_json(result, node_size))
    else:
        print_lines(explain_text(result, node_size))
    finish(result.previews, fail_on, unread=bool(result.unread))
