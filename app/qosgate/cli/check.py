"""qosgate check"""

from typing import Annotated, Literal

import typer

from qosgate.cli import options
from qosgate.cli.exits import finish, print_json, print_lines


def check(
    paths: options.Paths,
    policy: options.PolicyFile = None,
    policy_configmap: options.PolicyConfigMap = None,
    output: Annotated[Literal["text", "json", "sarif"], typer.Option("--output", "-o")] = "text",
    fail_on: options.FailOn = "changed",
    namespace: options.DefaultNamespace = None,
    cluster: options.UseCluster = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Show what enforcing would do to manifests."""
    from qosgate.cli.inputs import Inputs
    from qosgate.reports.check import check_json, check_text
    from qosgate.reports.sarif import check_sarif

    inventory, judged = Inputs(policy, policy_configmap, namespace, kubeconfig, context).judge_files(paths, cluster)
    previews = [preview for preview, _ in judged]
    if output == "text":
        print_lines(check_text(previews, inventory.unread))
    else:
        print_json((check_json if output == "json" else check_sarif)(previews, inventory.unread))
    finish(previews, fail_on, unread=bool(inventory.unread))
