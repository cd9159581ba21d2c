"""HTTP to the API server, with kubectl's rules for certificates, proxies, impersonation and trying again."""

import asyncio
import contextlib
import ipaddress
import os
import re
import ssl
import tempfile
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote

import aiohttp
from yarl import URL

from qosgate.client.credentials import Credential, Credentials, pem
from qosgate.client.errors import ClusterError
from qosgate.client.login import Cluster, Target, User

_CONNECT_SECONDS = 10
_MOST_RETRIES = 10
_LONGEST_PAUSE_SECONDS = 60


class Transport:
    def __init__(self, session: aiohttp.ClientSession, target: Target) -> None:
        self._session, self._cluster = session, target.cluster
        self._credentials = Credentials(target.user, target.cluster)
        self._impersonation = _impersonation(target.user)
        self._contexts: dict[bytes, ssl.SSLContext] = {}
        self.server = _url(target.cluster.server, "server", "https").with_user(None)
        if name := target.cluster.tls_server_name:
            _url(name, "tls-server-name", "https")
        self._proxy = _proxy_for(self.server, target.cluster)

    async def send(
        self,
        method: str,
        path: str,
        query: Mapping[str, str],
        silence: float,
        body: bytes | None = None,
        content_type: str = "application/json",
    ) -> aiohttp.ClientResponse:
        """`path` is already escaped. A 429 is waited out, except for a watch, whose own loop does that."""
        url = URL(str(self.server).rstrip("/") + path, encoded=True).with_query(query)
        is_renewed = False
        for retries_left in reversed(range(_MOST_RETRIES + 1)):
            # As with kubectl, no credential travels in the clear.
            credential = await self._credentials.current() if url.scheme == "https" else Credential()
            headers = [("Accept", "application/json"), ("User-Agent", "qosgate"), *self._impersonation]
            headers += [("Content-Type", content_type)] * (body is not None)
            headers += [("Authorization", credential.authorization)] * bool(credential.authorization)
            response = await self._session.request(
                method,
                url,
                data=body,
                headers=headers,
                ssl=self._context(credential),
                server_hostname=self._cluster.tls_server_name or None if url.scheme == "https" else None,
                proxy=self._proxy,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, sock_read=silence),
            )
            if response.status == HTTPStatus.UNAUTHORIZED and not is_renewed and self._credentials.reject(credential):
                is_renewed, pause = True, 0
            elif response.status == HTTPStatus.TOO_MANY_REQUESTS and "watch" not in query:
                pause = min(retry_after(response) or 1, _LONGEST_PAUSE_SECONDS)
            else:
                break
            if retries_left:
                response.release()
                await asyncio.sleep(pause)
        return response

    def _context(self, credential: Credential) -> ssl.SSLContext:
        if credential.certificate_and_key not in self._contexts:
            self._contexts = {
                credential.certificate_and_key: _tls_context(self._cluster, credential.certificate_and_key)
            }
        return self._contexts[credential.certificate_and_key]


def retry_after(response: aiohttp.ClientResponse) -> int:
    seconds = response.headers.get("Retry-After", "")
    return int(seconds) if seconds.isdecimal() else 0


def without_passwords(text: str) -> str:
    return re.sub(r"//[^/\s]*@", "//", text)


def _tls_context(cluster: Cluster, certificate_and_key: bytes) -> ssl.SSLContext:
    # Not the default context, which since Python 3.13 refuses the CAs of older EKS and MicroK8s clusters.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if cluster.insecure_skip_tls_verify:
            if cluster.certificate_authority or cluster.certificate_authority_data:
                raise ClusterError("The kubeconfig has both a CA and insecure-skip-tls-verify. Remove one of them.")
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif authority := pem(
            "certificate-authority", cluster.certificate_authority_data, cluster.certificate_authority
        ):
            context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        else:
            context.load_default_certs()
        if certificate_and_key:
            with tempfile.TemporaryDirectory() as folder:
                (file := Path(folder, "pair")).write_bytes(certificate_and_key)
                context.load_cert_chain(file, password="")
    except (ssl.SSLError, ValueError):
        raise ClusterError("A certificate or key of the kubeconfig is not PEM, or the two do not match.") from None
    return context


def _impersonation(user: User) -> list[tuple[str, str]]:
    headers = [("User", user.as_user), ("Uid", user.as_uid), *(("Group", each) for each in user.as_groups)]
    headers += [(f"Extra-{quote(key, safe='')}", each) for key, values in user.as_user_extra.items() for each in values]
    if not all(value.isprintable() for _, value in headers):
        raise ClusterError("A name to impersonate has a line break or a control character within it.")
    if not user.as_user and any(value for _, value in headers):
        raise ClusterError("Groups can be impersonated only along with a user. Pass --as too.")
    return [(f"Impersonate-{name}", value) for name, value in headers if value]


def _url(text: str, what: str, usual_scheme: str) -> URL:
    with contextlib.suppress(ValueError):
        if (url := URL(text if "://" in text else f"{usual_scheme}://{text}")).host and url.host.encode("idna"):
            return url
    raise ClusterError(f"The address of the {what} is not a URL.")


def _proxy_for(server: URL, cluster: Cluster) -> URL | None:
    variable = f"{server.scheme}_proxy"
    from_environment = os.environ.get(variable.upper()) or os.environ.get(variable)
    if not (text := cluster.proxy_url or (None if _is_direct(server) else from_environment)):
        return None
    proxy = _url(text, "proxy", "http")
    if proxy.scheme not in ("http", "https"):
        raise ClusterError(
            f"qosgate cannot use a {proxy.scheme} proxy. Run `kubectl proxy`, and pass a kubeconfig whose server is "
            "http://127.0.0.1:8001."
        )
    return proxy


def _is_direct(server: URL) -> bool:
    """By NO_PROXY, as Go reads it: addresses, CIDR ranges, and domains with those below them, each with any port."""
    host = (server.host or "").lower()
    address = _network(host)
    if host == "localhost" or (address and address.is_loopback):
        return True
    for entry in (os.environ.get("NO_PROXY") or os.environ.get("no_proxy", "")).lower().split(","):
        name = entry.strip().removesuffix(f":{server.port}").strip("[]")
        if network := _network(name):
            if address and address.network_address in network:
                return True
        elif name in ("*", host) or (name and host.endswith(f".{name.lstrip('*').lstrip('.')}")):
            return True
    return False


def _network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError:
        return None
