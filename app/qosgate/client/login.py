"""Finds a cluster and a user as kubectl does. No message quotes a kubeconfig's values, since many are credentials."""

import os
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from qosgate.client.errors import ClusterError
from qosgate.formats.text import quoted
from qosgate.formats.yaml import decode, load_yaml
from qosgate.kube.pod import ApiStruct, without_nulls

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class _Kebab(msgspec.Struct, rename="kebab"):
    pass


class Variable(ApiStruct):
    name: str
    value: str = ""


class Plugin(ApiStruct):
    command: str = ""
    api_version: str = ""
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = "IfAvailable"


class AuthProvider(_Kebab):
    name: str
    config: dict[str, str] = {}


class Extension(_Kebab):
    name: str = ""
    extension: Any = None


class Cluster(_Kebab):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    extensions: list[Extension] = []


class User(_Kebab):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    exec: Plugin | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class _Context(_Kebab):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Named(_Kebab):
    name: str = ""
    cluster: Cluster = msgspec.field(default_factory=Cluster)
    user: User = msgspec.field(default_factory=User)
    context: _Context = msgspec.field(default_factory=_Context)


class _File(_Kebab):
    current_context: str = ""
    clusters: list[_Named] = []
    users: list[_Named] = []
    contexts: list[_Named] = []


class Access(NamedTuple):
    """What the user has chosen, with kubectl's flags."""

    kubeconfig: str | None = None
    context: str | None = None
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()


class Target(NamedTuple):
    context: str | None
    """None within a pod."""
    namespace: str
    cluster: Cluster
    user: User


def find_target(access: Access) -> Target:
    """The given file, else those of KUBECONFIG, else ~/.kube/config, else the pod's own account."""
    listed = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
    paths = [access.kubeconfig] if access.kubeconfig else list(filter(os.path.exists, listed.split(os.pathsep)))
    files = [_read(path) for path in paths]
    # Of two files that set the same thing, the first counts.
    name = access.context or next(filter(None, (each.current_context for each in files)), "")
    if name:
        target = _target_of(name, files[::-1], " or ".join(paths) or listed)
    elif "KUBERNETES_SERVICE_HOST" in os.environ and not access.kubeconfig:
        target = _own_account()
    elif paths:
        raise ClusterError(f"No current-context is set in {' or '.join(paths)}. Pass --context NAME.")
    else:
        raise ClusterError(f"There is no kubeconfig at {listed}, and this is not a pod. Pass --kubeconfig FILE.")
    target.user.as_user = access.as_user or target.user.as_user
    target.user.as_groups = list(access.as_groups) or target.user.as_groups
    return target


def _target_of(name: str, files: list[_File], where: str) -> Target:
    """Later `files` overrule earlier ones."""
    context = {each.name: each.context for file in files for each in file.contexts}.get(name)
    if context is None:
        raise ClusterError(f"There is no context {quoted(name)} in {where}.")
    cluster = {each.name: each.cluster for file in files for each in file.clusters}.get(context.cluster)
    user = {each.name: each.user for file in files for each in file.users}.get(context.user)
    if cluster is None or not cluster.server:
        raise ClusterError(
            f"The context {quoted(name)} names the cluster {quoted(context.cluster)}, which has no server in {where}."
        )
    if user is None and context.user:
        raise ClusterError(f"The context {quoted(name)} names the user {quoted(context.user)}, who is not in {where}.")
    return Target(name, context.namespace or "default", cluster, user or User())


def _read(path: str) -> _File:
    try:
        document: object = next(filter(None, load_yaml(decode(Path(path).read_bytes()))), {})
        file = msgspec.convert(without_nulls(document), _File)
    except OSError as error:
        raise ClusterError(f"Cannot read the kubeconfig {path}: {error.strerror}.") from None
    except ValueError as error:
        raise ClusterError(f"Cannot use the kubeconfig {path}: {str(error).rstrip('.')}.") from None

    for entries in (file.clusters, file.users, file.contexts):
        if twice := [name for name, number in Counter(each.name for each in entries).items() if number > 1]:
            raise ClusterError(f"The kubeconfig {path} has the name {quoted(twice[0])} twice in one list. Remove one.")

    def beside(name: str) -> str:
        return name and os.path.join(os.path.dirname(os.path.abspath(path)), name)

    for cluster in (each.cluster for each in file.clusters):
        cluster.certificate_authority = beside(cluster.certificate_authority)
    for user in (each.user for each in file.users):
        user.client_certificate, user.client_key = beside(user.client_certificate), beside(user.client_key)
        user.token_file = beside(user.token_file)
        # A bare name is looked for on PATH.
        if user.exec and os.sep in user.exec.command:
            user.exec.command = beside(user.exec.command)
    return file


def _own_account() -> Target:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = Cluster(server, certificate_authority=str(_SERVICE_ACCOUNT / "ca.crt"))
    namespace = (
        (_SERVICE_ACCOUNT / "namespace").read_text().strip() if (_SERVICE_ACCOUNT / "namespace").exists() else ""
    )
    return Target(None, namespace or "default", cluster, User(token_file=str(_SERVICE_ACCOUNT / "token")))
