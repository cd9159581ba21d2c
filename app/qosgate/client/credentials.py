"""A user's token or certificate, renewed when it has run out."""

import asyncio
import base64
import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from qosgate.client.errors import ClusterError
from qosgate.client.login import Cluster, Plugin, User
from qosgate.formats.yaml import decode, load_yaml
from qosgate.kube.pod import ApiStruct

_FOR_EVER = datetime.max.replace(tzinfo=UTC)
_TOKEN_FILE_LIFE = timedelta(minutes=1)  # The kubelet replaces a pod's token long before that runs out.


class Credential(NamedTuple):
    authorization: str = ""
    certificate_and_key: bytes = b""
    expires: datetime = _FOR_EVER


class _Status(ApiStruct):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _Printed(ApiStruct):
    status: _Status


class Credentials:
    def __init__(self, user: User, cluster: Cluster) -> None:
        self._user, self._cluster = user, cluster
        self._current: Credential | None = None
        self._renewing = asyncio.Lock()

    async def current(self) -> Credential:
        async with self._renewing:
            if self._current is None or self._current.expires <= datetime.now(UTC):
                self._current = await self._obtain()
            return self._current

    def reject(self, credential: Credential) -> bool:
        """Says whether asking again may give another."""
        if self._current is credential:
            self._current = None
        return bool(self._user.exec or self._user.token_file)

    async def _obtain(self) -> Credential:
        user, expires = self._user, _FOR_EVER
        pair = [
            pem("client-certificate", user.client_certificate_data, user.client_certificate),
            pem("client-key", user.client_key_data, user.client_key),
        ]
        token = user.token
        if user.token_file and (os.path.exists(user.token_file) or not token):  # noqa: ASYNC240
            token = pem("tokenFile", "", user.token_file).decode("utf-8-sig", "replace").strip() or token
            expires = datetime.now(UTC) + _TOKEN_FILE_LIFE
            if not token:
                raise ClusterError("The kubeconfig's tokenFile is empty.")
        elif user.auth_provider and not token:
            if user.auth_provider.name != "oidc":
                raise ClusterError(
                    "The kubeconfig's auth-provider is one that kubectl has dropped too. Use its exec plugin."
                )
            token = user.auth_provider.config.get("id-token", "")
        if user.exec and not (token or user.username or all(pair)):
            status = await _run_plugin(user.exec, self._cluster)
            token, pair = status.token, [status.client_certificate_data.encode(), status.client_key_data.encode()]
            expires = status.expiration_timestamp or _FOR_EVER
        if not (token := token.strip()).isprintable():
            raise ClusterError("The token has a line break or a control character within it. It has to be one line.")
        basic = user.username and "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        return Credential(f"Bearer {token}" if token else basic, b"\n".join(pair) if all(pair) else b"", expires)


def pem(key: str, data: str, file: str) -> bytes:
    """A kubeconfig holds one in base64, or names its file. That name is never shown, as it may be the secret itself."""
    try:
        return base64.b64decode(data) if data else Path(file).read_bytes() if file else b""
    except OSError as error:
        raise ClusterError(f"Cannot read the kubeconfig's {key} file: {error.strerror}.") from None
    except ValueError:
        raise ClusterError(f"The kubeconfig's {key} is neither valid base64 nor a file's name.") from None


async def _run_plugin(plugin: Plugin, cluster: Cluster) -> _Status:
    """Its standard error stays the user's, since it may ask them to log in."""
    is_interactive = plugin.interactive_mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    if plugin.interactive_mode == "Always" and not is_interactive:
        raise ClusterError(f"The credential plugin {plugin.command} needs a terminal on standard input.")
    spec = {"interactive": is_interactive} | ({"cluster": _described(cluster)} if plugin.provide_cluster_info else {})
    request = json.dumps({"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec})
    environment = {**os.environ, **{each.name: each.value for each in plugin.env}, "KUBERNETES_EXEC_INFO": request}
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            stdin=None if is_interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            env=environment,
        )
    except OSError as error:
        raise ClusterError(
            f"Cannot run the credential plugin {plugin.command}: {error.strerror}. {plugin.install_hint}".strip()
        ) from None
    output, _ = await process.communicate()
    if process.returncode:
        raise ClusterError(
            f"The credential plugin {plugin.command} failed with the status {process.returncode}. Log in again."
        )
    try:
        status = msgspec.convert(load_yaml(decode(output))[0], _Printed).status
    except (ValueError, IndexError):
        status = _Status()
    if not (status.token or status.client_certificate_data):
        raise ClusterError(
            f"The credential plugin {plugin.command} printed no ExecCredential with a token or a certificate."
        )
    return status


def _described(cluster: Cluster) -> dict[str, object]:
    authority = pem("certificate-authority", cluster.certificate_authority_data, cluster.certificate_authority)
    fields = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority).decode(),
        "proxy-url": cluster.proxy_url,
    }
    own = [each.extension for each in cluster.extensions if each.name == "client.authentication.k8s.io/exec"]
    return {**{key: value for key, value in fields.items() if value}, "config": own[0] if own else None}
