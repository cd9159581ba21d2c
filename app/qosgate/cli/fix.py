"""qosgate fix"""

import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

from qosgate.cli import options
from qosgate.cli.terminal import finish, note, print_bytes
from qosgate.client.access import Access


@options.with_access
def fix(
    access: Access,
    paths: options.Paths,
    diff: Annotated[bool, typer.Option("--diff", help="Only show the changes.")] = False,
    unblock: Annotated[
        bool, typer.Option("--unblock", help="First make plan's edits in quotas and LimitRanges.")
    ] = False,
    sizes: Annotated[
        Path | None, typer.Option(metavar="REPORT.json", help="Only write that report's requests.")
    ] = None,
    policy: options.PolicyFile = None,
    policy_configmap: options.PolicyConfigMap = None,
    fail_on: options.FailOn = "changed",
    namespace: options.DefaultNamespace = None,
    excludes: options.Excludes = None,
    values: options.Values = None,
    fetch: options.Fetch = False,
    kustomize_options: options.KustomizeOptions = None,
    cluster: options.UseCluster = False,
) -> None:
    """Make the webhook's changes in the files themselves. Standard input is fixed onto standard output."""
    from qosgate.commands.fix import fix
    from qosgate.manifests.read.sources import STDIN
    from qosgate.output.fix import fix_summary, unified_diff

    gc.disable()  # As for check.
    inputs = options.inputs(policy, policy_configmap, namespace, access)
    selection = options.selection(paths, excludes, values, fetch, kustomize_options)
    result = fix(selection, inputs, use_cluster=cluster, write=not diff, unblock=unblock, sizes=sizes)
    for source, text in result.texts.items():
        if diff:
            print_bytes(unified_diff(source, text, is_terminal=sys.stdout.isatty()).encode())
        elif source.name == STDIN:
            print_bytes(source.encoded(text))
    for line in fix_summary(result):
        note(line)
    undone = bool(result.unjudged) or any(diff or not is_made for is_made, _, _ in result.others)
    finish(result.remaining(), fail_on, unread=bool(result.unread), undone=undone)
