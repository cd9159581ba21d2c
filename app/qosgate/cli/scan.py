"""qosgate scan"""

from pathlib import Path
from typing import Annotated

import typer

from qosgate.cli import options
from qosgate.cli.terminal import FINDINGS, finish, print_json, print_lines


def scan(
    namespace: options.OneNamespace = None,
    all_namespaces: options.AllNamespaces = False,
    policy: options.PolicyFile = None,
    policy_configmap: options.PolicyConfigMap = None,
    against: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Show whom this other policy would affect.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Also submit each would-be pod as a server-side dry run.")
    ] = False,
    output: options.TextOrJson = "text",
    fail_on: options.FailOn = "changed",
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Show what enforcing would do to the pods that run in a cluster. It changes nothing."""
    from qosgate.commands.scan import scan
    from qosgate.output.scan import comparison_text, scan_json, scan_text

    inputs = options.inputs(policy, policy_configmap, namespace, kubeconfig, context)
    result = scan(inputs, all_namespaces=all_namespaces, against=against, dry_run=dry_run)
    if output == "json":
        print_json(scan_json(result, inputs.kubectl))
    else:
        print_lines(comparison_text(result) if against else scan_text(result, inputs.kubectl))
    if against:
        raise typer.Exit(FINDINGS if fail_on != "never" and any(row.difference for row in result.rows) else 0)
    finish([row.preview for row in result.rows], fail_on)
