"""qosgate check"""

import gc
from pathlib import Path
from typing import Annotated, Literal

import typer

from qosgate.cli import options
from qosgate.cli.terminal import finish, print_json, print_lines
from qosgate.client.access import Access


@options.with_access
def check(
    access: Access,
    paths: options.Paths,
    policy: options.PolicyFile = None,
    policy_configmap: options.PolicyConfigMap = None,
    output: Annotated[Literal["text", "json", "sarif"], typer.Option("--output", "-o")] = "text",
    fail_on: options.FailOn = "changed",
    namespace: options.DefaultNamespace = None,
    baseline: Annotated[Path | None, typer.Option(metavar="FILE", help="Leave out the findings that it has.")] = None,
    write_baseline: Annotated[Path | None, typer.Option(metavar="FILE", help="Accept all present findings.")] = None,
    excludes: options.Excludes = None,
    values: options.Values = None,
    fetch: options.Fetch = False,
    kustomize_options: options.KustomizeOptions = None,
    cluster: options.UseCluster = False,
) -> None:
    """Show what enforcing would do to manifests."""
    from qosgate.commands.check import check
    from qosgate.output.check import check_json, check_text
    from qosgate.output.sarif import check_sarif

    gc.disable()  # Parsed files hold no cycles, and looking for some would take a third of the time.
    inputs = options.inputs(policy, policy_configmap, namespace, access)
    selection = options.selection(paths, excludes, values, fetch, kustomize_options)
    result = check(selection, inputs, use_cluster=cluster, baseline=baseline, new_baseline=write_baseline)
    if output == "text":
        print_lines(check_text(result))
    else:
        print_json(check_json(result) if output == "json" else check_sarif(result))
    finish(result.previews, fail_on, unread=bool(result.unread), undone=bool(result.unjudged))
