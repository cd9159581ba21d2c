"""The options that several commands share, spelled as kubectl spells them."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from qosgate.cli.terminal import Threshold, note, progress_bar
from qosgate.client.access import Access
from qosgate.commands.errors import CommandError

if TYPE_CHECKING:
    from qosgate.commands.inputs import Inputs
    from qosgate.manifests.inventory import Selection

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
FailOn = Annotated[Threshold, typer.Option("--fail-on", help="Exit with 1 on this outcome or a graver one.")]
Excludes = Annotated[list[str] | None, typer.Option("--exclude", metavar="GLOB", help="As in .gitignore. Repeatable.")]
Values = Annotated[list[str] | None, typer.Option("--values", metavar="FILE", help="For Helm charts. Repeatable.")]
Fetch = Annotated[bool, typer.Option("--fetch", help="Let Kustomize fetch remote bases and charts.")]
KustomizeOptions = Annotated[
    list[str] | None, typer.Option("--kustomize-option", metavar="FLAG", help="Such as --enable-helm. Repeatable.")
]
Seconds = Annotated[int, typer.Option("--seconds", min=1, max=3600, help="Between the two readings of a kubelet.")]
SECONDS = 30  # The longest that cAdvisor takes to refresh a container's counters.
Selector = Annotated[str, typer.Option("--selector", "-l", help="Only workloads or pods with these labels.")]
TextOrJson = Annotated[Literal["text", "json"], typer.Option("--output", "-o")]


def _access(
    kubeconfig: Annotated[str | None, typer.Option(metavar="FILE", help="By default, as for kubectl.")] = None,
    context: Annotated[str | None, typer.Option(help="A context in the kubeconfig.")] = None,
    as_user: Annotated[str | None, typer.Option("--as", metavar="USER", help="A user to impersonate.")] = None,
    as_groups: Annotated[list[str] | None, typer.Option("--as-group", metavar="GROUP", help="Repeatable.")] = None,
) -> Access:
    return Access(kubeconfig, context, as_user, tuple(as_groups or ()))


def option_group(build: Callable[..., object]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command the options of `build` in place of its first parameter, since Typer has no groups of options."""
    shared = inspect.signature(build).parameters

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        first, *own = inspect.signature(command).parameters.values()

        @functools.wraps(command)
        def run(**given: Any) -> None:
            given[first.name] = build(**{name: given.pop(name) for name in shared})
            command(**given)

        run.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in (*own, *shared.values())}
        return run

    return decorate


with_access = option_group(_access)


def same_scope(
    namespace: str | None, all_namespaces: bool, policy: Path | None, policy_configmap: str | None
) -> list[str]:
    """With these, a printed command judges the same namespaces by the same policy."""
    given = {"--namespace": namespace, "--policy": policy, "--policy-configmap": policy_configmap}
    return [*(["-A"] if all_namespaces else []), *(f"{name}={value}" for name, value in given.items() if value)]


def inputs(policy: Path | None, policy_configmap: str | None, namespace: str | None, access: Access) -> "Inputs":
    from qosgate.commands.inputs import Inputs

    return Inputs(policy, namespaced(policy_configmap, "--policy-configmap"), namespace, access, note, progress_bar)


def selection(
    paths: list[str], excludes: list[str] | None, values: list[str] | None, fetch: bool, flags: list[str] | None
) -> "Selection":
    from qosgate.manifests.inventory import Selection
    from qosgate.manifests.kustomize.builder import BuildOptions

    return Selection(paths, excludes or (), values or (), BuildOptions(fetch, tuple(flags or ())))


def namespaced(text: str | None, option: str) -> tuple[str, str] | None:
    if text is None:
        return None
    namespace, _, name = text.partition("/")
    if not namespace or not name or "/" in name:
        raise CommandError(f"{option} takes NAMESPACE/NAME, not {text!r}.")
    return namespace, name
