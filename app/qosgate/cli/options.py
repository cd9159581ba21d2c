"""The options that several commands share, spelled as kubectl spells them."""

from pathlib import Path
from typing import Annotated, Literal

import typer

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
Threshold = Literal["denied", "changed", "warned", "kept", "never"]
FailOn = Annotated[Threshold, typer.Option("--fail-on", help="Exit with 1 on this outcome or a graver one.")]
TextOrJson = Annotated[Literal["text", "json"], typer.Option("--output", "-o")]
