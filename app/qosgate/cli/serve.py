"""qosgate serve"""

from pathlib import Path
from typing import Annotated

import typer

from qosgate.cli.options import namespaced
from qosgate.commands.errors import CommandError


def serve(
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A policy file, read again when it changes.")
    ] = None,
    policy_configmap: Annotated[
        str | None, typer.Option(metavar="NAMESPACE/NAME", help="A ConfigMap with the key policy.yaml, watched.")
    ] = None,
    kubeconfig: Annotated[
        str | None, typer.Option(metavar="FILE", help="Credentials, if not kubectl's usual ones or the pod's own.")
    ] = None,
    offline: Annotated[
        bool, typer.Option("--offline", help="No cluster: assume no LimitRanges, quotas or namespace labels.")
    ] = False,
    tls_dir: Annotated[
        Path, typer.Option(metavar="DIR", help="Holds tls.crt and tls.key, read again when they change.")
    ] = Path("certs"),
    tls_secret: Annotated[
        str | None, typer.Option(metavar="NAMESPACE/NAME", help="Issue and rotate certificates in this Secret instead.")
    ] = None,
    tls_name: Annotated[
        list[str] | None, typer.Option(help="With --tls-secret: a name that the API server calls; repeatable.")
    ] = None,
    webhook_configuration: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --tls-secret: the configurations that get the caBundle.")
    ] = None,
    tls_overlap: Annotated[
        int, typer.Option(min=1, metavar="SECONDS", help="With --tls-secret: the wait between steps of a rotation.")
    ] = 300,
    probe_nodes: Annotated[
        str | None,
        typer.Option(metavar="NAMESPACE/POD", help="Prove the pin on each kind of node, with this pod's image."),
    ] = None,
    pod_events: Annotated[
        bool, typer.Option("--pod-events", help="Give each new pod an Event that explains it.")
    ] = False,
    host: Annotated[str, typer.Option(help="The address that both ports listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="Reviews and probes, over TLS.")] = 8443,
    metrics_port: Annotated[int, typer.Option(min=1, max=65535, help="Metrics, over plain HTTP.")] = 8080,
    drain: Annotated[int, typer.Option(min=0, metavar="SECONDS", help="How long to keep answering after SIGTERM.")] = 2,
    stale_after: Annotated[
        int, typer.Option(min=6, metavar="SECONDS", help="Report a watch as stale once it has been failing this long.")
    ] = 60,
) -> None:
    """Run the admission webhook."""
    source = namespaced(policy_configmap, "--policy-configmap") or policy
    secret = namespaced(tls_secret, "--tls-secret")
    own_pod = namespaced(probe_nodes, "--probe-nodes")
    if source is None or (policy and policy_configmap):
        raise CommandError("Pass either --policy or --policy-configmap.")
    if offline and (policy_configmap or kubeconfig or secret or own_pod or pod_events):
        raise CommandError(
            "--offline cannot be combined with --policy-configmap, --kubeconfig, --tls-secret, --probe-nodes or "
            "--pod-events."
        )

    from datetime import timedelta

    from qosgate.client.errors import ClusterError
    from qosgate.server.lifecycle import SelfManagedTls, Server, ServerOptions

    tls: Path | SelfManagedTls = tls_dir
    if secret:
        if not tls_name or not webhook_configuration:
            raise CommandError("--tls-secret needs --tls-name and --webhook-configuration.")
        tls = SelfManagedTls(secret, webhook_configuration, tls_name, timedelta(seconds=tls_overlap))
    options = ServerOptions(
        source, tls, offline, kubeconfig, host, port, metrics_port, drain, stale_after, own_pod, pod_events
    )
    try:
        Server(options).run()
    except (ClusterError, OSError) as error:
        raise CommandError(str(error)) from None
