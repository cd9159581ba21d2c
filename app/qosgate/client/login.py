"""Logs in with the `kubernetes` library, corrected where it differs from kubectl.

The library is handed one resolved context, with at most a token, a password or a certificate. Left to itself, it would
take the context from the last file of KUBECONFIG, ignore `as` and kuberc, go on as nobody when a plugin fails, renew an
OIDC token from an issuer that it does not verify, and keep private keys in /tmp.

No message quotes a kubeconfig's values, since many are credentials.
"""

import asyncio
import base64
import contextlib
import ipaddress
import json
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import quote

import msgspec
from kubernetes.aio.client import ApiClient, Configuration
from kubernetes.aio.config import load_incluster_config, load_kube_config_from_dict
from kubernetes.aio.config.incluster_config import SERVICE_HOST_ENV_NAME, SERVICE_TOKEN_FILENAME
from yarl import URL

from qosgate.client.access import Access
from qosgate.client.errors import ClusterError
from qosgate.formats.text import quoted
from qosgate.formats.yaml import decode, load_yaml
from qosgate.kube.pod import ApiStruct, EnvVar, without_nulls

T = TypeVar("T")

_NEVER = datetime.max.replace(tzinfo=UTC)
_TOKEN_FILE_LIFE = timedelta(minutes=1)


class _Kebab(msgspec.Struct, rename="kebab"):
    pass


class _Plugin(ApiStruct):
    command: str = ""
    api_version: str = ""
    args: list[str] = []
    env: list[EnvVar] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = "IfAvailable"


class _Cluster(_Kebab):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    extensions: list[dict[str, Any]] = []


class _AuthProvider(_Kebab):
    name: str
    config: dict[str, str] = {}


class _User(_Kebab):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    exec: _Plugin | None = None
    auth_provider: _AuthProvider | None = None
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
    cluster: _Cluster = msgspec.field(default_factory=_Cluster)
    user: _User = msgspec.field(default_factory=_User)
    context: _Context = msgspec.field(default_factory=_Context)


class _Kubeconfig(_Kebab):
    current_context: str = ""
    clusters: list[_Named] = []
    users: list[_Named] = []
    contexts: list[_Named] = []


class _Kuberc(ApiStruct):
    credential_plugin_policy: Literal["", "AllowAll", "DenyAll", "Allowlist"] = ""
    credential_plugin_allowlist: list[dict[str, str]] | None = None


class _Credential(ApiStruct):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class Login:
    """By the given file, else those of KUBECONFIG, else ~/.kube/config, else the pod's own account."""

    def __init__(self, access: Access, closing: contextlib.AsyncExitStack, session_options: dict[str, Any]) -> None:
        self._closing, self._renewing = closing, asyncio.Lock()
        self._api: ApiClient | None = None
        self._credential, self.is_due = _Credential(), True
        # aiohttp would read NO_PROXY unlike Go, and add the passwords in ~/.netrc.
        self._configuration = Configuration(client_session_kwargs={**session_options, "trust_env": False})
        self._configuration.disable_strict_ssl_verification = True  # Or older EKS and MicroK8s CAs would be refused.

        listed = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
        paths = [access.kubeconfig] if access.kubeconfig else list(filter(os.path.exists, listed.split(os.pathsep)))
        files, where = list(map(_read_kubeconfig, paths)), " or ".join(paths) or listed
        self.context = access.context or next(filter(None, (each.current_context for each in files)), None)
        """None within a pod."""
        if self.context:
            namespace, self._cluster, self._user = _resolve(self.context, files, where)
        elif SERVICE_HOST_ENV_NAME in os.environ and not access.kubeconfig:
            load_incluster_config(self._configuration)
            file = Path(SERVICE_TOKEN_FILENAME).with_name("namespace")
            namespace = file.read_text().strip() if file.exists() else ""
            self._cluster, self._user = _Cluster(self._configuration.host), _User()
        elif paths:
            raise ClusterError(f"No current-context is set in {where}. Pass --context NAME.")
        else:
            raise ClusterError(f"There is no kubeconfig at {listed}, and this is not a pod. Pass --kubeconfig FILE.")
        self.namespace = namespace or "default"
        self.server = _url(self._cluster.server, "server", "https").with_user(None)
        self.impersonation = _impersonation(self._user, access)
        self._configuration.proxy = _proxy_for(self.server, self._cluster)

    async def api(self) -> ApiClient:
        """With a credential that has not run out."""
        async with self._renewing:
            if self._api and not self.is_due and (self._credential.expiration_timestamp or _NEVER) > datetime.now(UTC):
                return self._api
            old = self._credential
            # A key is on disk only until the library has read it.
            with contextlib.ExitStack() as keys:
                if self.context is None:
                    load_incluster_config(self._configuration)
                elif self.server.scheme == "https":  # As with kubectl, no credential travels in the clear.
                    await self._configure(keys)
                if self._api is None or old.client_certificate_data != self._credential.client_certificate_data:
                    self._api = await self._closing.enter_async_context(_api_client(self._configuration))
            self.is_due = False
            return self._api

    async def _configure(self, keys: contextlib.ExitStack) -> None:
        cluster, configuration = self._cluster, self._configuration
        if cluster.insecure_skip_tls_verify and _authority(cluster):
            raise ClusterError("The kubeconfig has both a CA and insecure-skip-tls-verify. Remove one of them.")
        configuration.ca_cert_data = _authority(cluster).decode("latin-1") or None
        server = {"server": str(self.server), "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify}
        if cluster.tls_server_name:
            server["tls-server-name"] = _url(cluster.tls_server_name, "tls-server-name", "https").host or ""
        credential = self._credential = await _credential_of(self._user, cluster)
        user = {"token": credential.token, "username": self._user.username, "password": self._user.password}
        if credential.client_certificate_data and credential.client_key_data:
            pair = Path(keys.enter_context(tempfile.TemporaryDirectory()), "pair")
            pair.write_text(f"{credential.client_certificate_data}\n{credential.client_key_data}")  # noqa: ASYNC240
            user["client-certificate"] = str(pair)
        resolved = {
            "clusters": [{"name": "one", "cluster": server}],
            "users": [{"name": "one", "user": {key: value for key, value in user.items() if value}}],
            "contexts": [{"name": "one", "context": {"cluster": "one", "user": "one"}}],
        }
        await load_kube_config_from_dict(resolved, "one", configuration)


def _api_client(configuration: Configuration) -> ApiClient:
    try:
        api = ApiClient(configuration)
    except (ssl.SSLError, ValueError, TypeError):
        raise ClusterError("A certificate or key of the kubeconfig is not PEM, or the two do not match.") from None
    api.rest_client.ssl_context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go trusts an intermediate CA too.
    return api


def _read(path: str, what: str, shape: type[T]) -> T:
    try:
        document: object = next(filter(None, load_yaml(decode(Path(path).read_bytes()))), {})
        return msgspec.convert(without_nulls(document), shape)
    except OSError as error:
        raise ClusterError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    except ValueError as error:
        raise ClusterError(f"Cannot use the {what} {path}: {str(error).rstrip('.')}.") from None


def _read_kubeconfig(path: str) -> _Kubeconfig:
    def beside(name: str) -> str:
        return name and os.path.join(os.path.dirname(os.path.abspath(path)), name)

    file = _read(path, "kubeconfig", _Kubeconfig)
    for entries in (file.clusters, file.users, file.contexts):
        if twice := [name for name, number in Counter(each.name for each in entries).items() if number > 1]:
            raise ClusterError(f"The kubeconfig {path} has the name {quoted(twice[0])} twice in one list. Remove one.")
    for each in file.clusters:
        each.cluster.certificate_authority = beside(each.cluster.certificate_authority)
    for user in (each.user for each in file.users):
        user.client_certificate, user.client_key = beside(user.client_certificate), beside(user.client_key)
        user.token_file = beside(user.token_file)
        if user.exec and os.sep in user.exec.command:  # A bare name is looked for on PATH.
            user.exec.command = beside(user.exec.command)
    return file


def _resolve(name: str, files: list[_Kubeconfig], where: str) -> tuple[str, _Cluster, _User]:
    """With the context's namespace. Of two files that set the same thing, the first counts."""
    context = next((each.context for file in files for each in file.contexts if each.name == name), None)
    if context is None:
        raise ClusterError(f"There is no context {quoted(name)} in {where}.")
    cluster = next((each.cluster for file in files for each in file.clusters if each.name == context.cluster), None)
    user = next((each.user for file in files for each in file.users if each.name == context.user), None)
    names = f"The context {quoted(name)} names the"
    if cluster is None or not cluster.server:
        raise ClusterError(f"{names} cluster {quoted(context.cluster)}, which has no server in {where}.")
    if user is None and context.user:
        raise ClusterError(f"{names} user {quoted(context.user)}, who is not in {where}.")
    return context.namespace, cluster, user or _User()


def _contents(key: str, data: str, file: str) -> bytes:
    """A kubeconfig holds them in base64, or names a file. That name is never shown, as it may be the secret itself."""
    try:
        return Path(file).read_bytes() if file and not data else base64.b64decode(data)
    except OSError as error:
        raise ClusterError(f"Cannot read the kubeconfig's {key} file: {error.strerror}.") from None
    except ValueError:
        raise ClusterError(f"The kubeconfig's {key} is neither valid base64 nor a file's name.") from None


def _authority(cluster: _Cluster) -> bytes:
    """Without any bytes that are not ASCII, which `ssl` refuses even in a comment."""
    pem = _contents("certificate-authority", cluster.certificate_authority_data, cluster.certificate_authority)
    return pem.decode("ascii", "ignore").encode() or pem


async def _credential_of(user: _User, cluster: _Cluster) -> _Credential:
    certificate = _contents("client-certificate", user.client_certificate_data, user.client_certificate)
    key = _contents("client-key", user.client_key_data, user.client_key)
    found = _Credential(user.token, certificate.decode(errors="replace"), key.decode(errors="replace"))
    if user.token_file and (os.path.exists(user.token_file) or not user.token):  # noqa: ASYNC240
        found.token = _contents("tokenFile", "", user.token_file).decode("utf-8-sig", "replace").strip() or user.token
        found.expiration_timestamp = datetime.now(UTC) + _TOKEN_FILE_LIFE
        if not found.token:
            raise ClusterError("The kubeconfig's tokenFile is empty.")
    elif user.auth_provider and not user.token:
        if user.auth_provider.name != "oidc":
            raise ClusterError("The kubeconfig's auth-provider is one that kubectl has dropped. Use its exec plugin.")
        found.token = user.auth_provider.config.get("id-token", "")
    if user.exec and not (found.token or user.username or (certificate and key)):
        _check_kuberc(user.exec.command)
        found = await _run_plugin(user.exec, cluster)
    found.token = found.token.strip()
    if not found.token.isprintable():
        raise ClusterError("The token has a line break or a control character within it. It has to be one line.")
    return found


def _check_kuberc(command: str) -> None:
    named, usual = os.environ.get("KUBERC"), os.path.expanduser("~/.kube/kuberc")
    if (
        named == "off"
        or os.environ.get("KUBECTL_KUBERC", "").lower() == "false"
        or not (named or os.path.exists(usual))
    ):
        return
    kuberc = _read(named or usual, "kuberc", _Kuberc)
    policy, allowlist = kuberc.credential_plugin_policy, kuberc.credential_plugin_allowlist
    if policy in ("", "AllowAll") and allowlist is None:
        return
    # kubectl 1.35 calls the field `name`.
    allowed = [os.path.normpath(each.get("command") or each.get("name", "")) for each in allowlist or ()]
    programs = {shutil.which(each) or each for each in allowed}
    if policy != "Allowlist" or (shutil.which(os.path.normpath(command)) or command) not in programs:
        raise ClusterError(
            f"The kuberc {named or usual} does not allow the credential plugin {command}. If you trust it, set "
            "credentialPluginPolicy to Allowlist there, and add it to credentialPluginAllowlist."
        )


async def _run_plugin(plugin: _Plugin, cluster: _Cluster) -> _Credential:
    """Its standard error stays the user's, since it may ask them to log in."""
    name = f"credential plugin {plugin.command}"
    is_interactive = plugin.interactive_mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    if plugin.interactive_mode == "Always" and not is_interactive:
        raise ClusterError(f"The {name} needs a terminal on standard input.")
    spec = {"interactive": is_interactive} | ({"cluster": _described(cluster)} if plugin.provide_cluster_info else {})
    request = json.dumps({"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec})
    env = {**os.environ, **{each.name: each.value for each in plugin.env}, "KUBERNETES_EXEC_INFO": request}
    stdin = None if is_interactive else subprocess.DEVNULL
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command, *plugin.args, stdin=stdin, stdout=subprocess.PIPE, env=env
        )
    except OSError as error:
        raise ClusterError(f"Cannot run the {name}: {error.strerror}. {plugin.install_hint}".strip()) from None
    output, _ = await process.communicate()
    if process.returncode:
        raise ClusterError(f"The {name} failed with the status {process.returncode}. Log in again.")
    with contextlib.suppress(ValueError, LookupError, TypeError):
        credential = msgspec.convert(load_yaml(decode(output))[0]["status"], _Credential)
        if credential.token or (credential.client_certificate_data and credential.client_key_data):
            return credential
    raise ClusterError(f"The {name} printed no ExecCredential with a token or a certificate.")


def _described(cluster: _Cluster) -> dict[str, object]:
    fields = msgspec.to_builtins(cluster) | {"certificate-authority": None, "extensions": None}
    fields["certificate-authority-data"] = base64.b64encode(_authority(cluster)).decode()
    own = {each.get("name"): each.get("extension") for each in cluster.extensions}
    config = own.get("client.authentication.k8s.io/exec")
    return {key: value for key, value in fields.items() if value} | {"config": config}


def _impersonation(user: _User, access: Access) -> list[tuple[str, str]]:
    name, groups = access.as_user or user.as_user, access.as_groups or user.as_groups
    headers = [("User", name), ("Uid", user.as_uid), *(("Group", each) for each in groups)]
    headers += [(f"Extra-{quote(key, safe='')}", each) for key, values in user.as_user_extra.items() for each in values]
    if not all(value.isprintable() for _, value in headers):
        raise ClusterError("A name to impersonate has a line break or a control character within it.")
    if not name and any(value for _, value in headers):
        raise ClusterError("Groups can be impersonated only along with a user. Pass --as too.")
    return [(f"Impersonate-{key}", value) for key, value in headers if value]


def _url(text: str, what: str, usual_scheme: str) -> URL:
    with contextlib.suppress(ValueError):
        if (url := URL(text if "://" in text else f"{usual_scheme}://{text}")).host and url.host.encode("idna"):
            return url
    raise ClusterError(f"The address of the {what} is not a URL.")


def _proxy_for(server: URL, cluster: _Cluster) -> str | None:
    from_environment = os.environ.get(f"{server.scheme.upper()}_PROXY") or os.environ.get(f"{server.scheme}_proxy")
    if not cluster.proxy_url and (not from_environment or _is_direct(server)):
        return None
    proxy = _url(cluster.proxy_url or from_environment or "", "proxy", "http")
    if proxy.scheme not in ("http", "https"):
        raise ClusterError(
            f"qosgate cannot use a {proxy.scheme} proxy. Run `kubectl proxy`, and pass a kubeconfig whose server is "
            "http://127.0.0.1:8001."
        )
    return str(proxy)


def _is_direct(server: URL) -> bool:
    """By NO_PROXY, as Go reads it: addresses, CIDR ranges, and domains with those below them, each with any port."""
    host, listed = (server.host or "").lower(), os.environ.get("NO_PROXY") or os.environ.get("no_proxy", "")
    for entry in f"localhost,127.0.0.0/8,::1,{listed.lower()}".split(","):
        name = entry.strip().removesuffix(f":{server.port}").strip("[]")
        if name in ("*", host) or (name and host.endswith(f".{name.lstrip('*').lstrip('.')}")):
            return True
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(name, strict=False):
                return True
    return False
