"""The options that several commands share, spelled as kubectl spells them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from qosgate.cli.terminal import Threshold, note, progress_bar
from qosgate.commands.errors import CommandError

if TYPE_CHECKING:
    from qosgate.commands.inputs import Inputs

Paths = Annotated[list[str], typer.Argument(metavar="PATH...", help="Files and folders; - is standard input.")]
PolicyFile = Annotated[Path | None, typer.Option("--policy", metavar="FILE", help="The policy to judge by.")]
PolicyConfigMap = Annotated[
    str | None, typer.Option("--policy-configmap", metavar="NAMESPACE/NAME", help="Read the policy from the cluster.")
]
DefaultNamespace = Annotated[str | None, typer.Option("--namespace", "-n", help="For objects that name none.")]
OneNamespace = Annotated[str | None, typer.Option("--namespace", "-n", help="By default, the context's.")]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="The whole cluster.")]
UseCluster = Annotated[
    bool, typer.Option("--cluster", help="Also read quotas, LimitRanges, HPAs and labels from the cluster.")
]
Kubeconfig = Annotated[str | None, typer.Option("--kubeconfig", metavar="FILE", help="By default, as for kubectl.")]
Context = Annotated[str | None, typer.Option("--context", help="A context in the kubeconfig.")]
FailOn = Annotated[Threshold, typer.Option("--fail-on", help="Exit with 1 on this outcome or a graver one.")]
TextOrJson = Annotated[Literal["text", "json"], typer.Option("--output", "-o")]


def inputs(
    policy: Path | None,
    policy_configmap: str | None,
    namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
) -> "Inputs":
    from qosgate.commands.inputs import Inputs

    configmap = namespaced(policy_configmap, "--policy-configmap")
    return Inputs(policy, configmap, namespace, kubeconfig, context, note, progress_bar)


def namespaced(text: str | None, option: str) -> tuple[str, str] | None:
    if text is None:
        return None
    namespace, _, name = text.partition("/")
    if not namespace or not name or "/" in name:
        raise CommandError(f"{option} takes NAMESPACE/NAME, not {text!r}.")
    return namespace, name
