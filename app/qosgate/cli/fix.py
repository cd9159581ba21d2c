"""qosgate fix"""

import gc
import sys
from typing import Annotated

import typer

from qosgate.cli import options
from qosgate.cli.terminal import finish, note


def fix(
    paths: options.Paths,
    diff: Annotated[bool, typer.Option("--diff", help="Only show the changes.")] = False,
    policy: options.PolicyFile = None,
    policy_configmap: options.PolicyConfigMap = None,
    fail_on: options.FailOn = "changed",
    namespace: options.DefaultNamespace = None,
    cluster: options.UseCluster = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Make the webhook's changes in the files themselves. Standard input is fixed onto standard output."""
    from qosgate.commands.fix import fix
    from qosgate.manifests.sources import STDIN
    from qosgate.output.fix import fix_summary, unified_diff

    gc.disable()  # As for check.
    inputs = options.inputs(policy, policy_configmap, namespace, kubeconfig, context)
    result = fix(paths, inputs, use_cluster=cluster, write=not diff)
    for source, text in result.texts:
        if diff:
            sys.stdout.buffer.write(unified_diff(source, text, is_terminal=sys.stdout.isatty()).encode())
        elif source.name == STDIN:
            sys.stdout.buffer.write(text.encode(source.encoding))
    sys.stdout.flush()
    for line in fix_summary(result):
        note(line)
    finish(result.remaining(), fail_on, unread=bool(result.unread))
