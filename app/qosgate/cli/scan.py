"""qosgate scan"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from qosgate.cli import options
from qosgate.cli.terminal import FINDINGS, finish, print_bytes, print_json, print_lines, terminal_width
from qosgate.client.access import Access


@options.with_access
def scan(
    access: Access,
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
    reason: Annotated[
        list[str] | None, typer.Option(metavar="REASON", help="Only workloads with such a finding; repeatable.")
    ] = None,
    selector: options.Selector = "",
    details: Annotated[bool, typer.Option("--details", help="Print every finding under its workload.")] = False,
    publish: Annotated[bool, typer.Option("--publish", help="Store a Report for each workload.")] = False,
    output: Annotated[Literal["text", "json", "report"], typer.Option("--output", "-o")] = "text",
    fail_on: Annotated[
        Literal["denied", "changed", "warned", "kept", "unpatched", "never"],
        typer.Option(help="Exit with 1 on this outcome or a graver one, or while a running pod is unpatched."),
    ] = "changed",
) -> None:
    """Show what enforcing would do to a cluster's workloads. Only --publish writes anything."""
    from qosgate.commands.scan import scan
    from qosgate.formats.yaml import dump
    from qosgate.output.reports import reports_of
    from qosgate.output.scan import comparison_text, scan_json, scan_text
    from qosgate.output.terminal import Page

    result = scan(
        options.inputs(policy, policy_configmap, namespace, access),
        all_namespaces=all_namespaces,
        against=against,
        dry_run=dry_run,
        reasons=reason or (),
        selector=selector,
        publish=publish,
    )
    if output == "json":
        print_json(scan_json(result))
    elif output == "report":
        print_bytes("".join(f"---\n{dump(each)}" for each in reports_of(result)).encode())
    elif against:
        print_lines(comparison_text(result))
    else:
        print_lines(scan_text(result, Page(terminal_width()), details=details))
    if against:
        raise typer.Exit(FINDINGS if fail_on != "never" and any(row.difference for row in result.rows) else 0)
    if fail_on == "unpatched":
        raise typer.Exit(FINDINGS if any(row.unpatched for row in result.rows) else 0)
    finish([row.preview for row in result.rows], fail_on)
