"""qosgate plan"""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from qosgate.cli import options
from qosgate.cli.prometheus import with_prometheus
from qosgate.cli.terminal import note, print_bytes, print_json, print_lines, terminal_width
from qosgate.client.access import Access

if TYPE_CHECKING:
    from qosgate.usage.sources.prometheus import Endpoint


@options.with_access
@with_prometheus
def plan(
    endpoint: "Endpoint | None",
    access: Access,
    namespace: options.OneNamespace = None,
    all_namespaces: options.AllNamespaces = False,
    policy: options.PolicyFile = None,
    policy_configmap: options.PolicyConfigMap = None,
    output: Annotated[
        Literal["text", "json", "yaml"], typer.Option("--output", "-o", help="yaml is the edited objects.")
    ] = "text",
) -> None:
    """Show what holds CPU limits in each namespace, and the edits that free them. It changes nothing."""
    from qosgate.commands.plan import plan
    from qosgate.formats.yaml import dump
    from qosgate.output.plan import plan_json, plan_text, where_to_edit
    from qosgate.output.terminal import Page

    inputs = options.inputs(policy, policy_configmap, namespace, access)
    result = plan(inputs, endpoint, all_namespaces=all_namespaces, measures=output != "yaml")
    if output == "json":
        print_json(plan_json(result))
    elif output == "yaml":
        print_bytes("".join(f"---\n{dump(each)}" for each in result.manifests).encode())
        edits = [edit for each in result.namespaces for edit in each.edits]
        for edit in edits:
            if edit.manager:
                note(f"{edit.kind} {edit.namespace}/{edit.name} is left out. {where_to_edit(edit.manager)}")
        if not edits:
            note("There is nothing to edit.")
    else:
        same = options.same_scope(namespace, all_namespaces, policy, policy_configmap)
        print_lines(plan_text(result, same, Page(terminal_width())))
