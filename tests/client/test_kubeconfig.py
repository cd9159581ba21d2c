"""qosgate and kubectl are given the same kubeconfigs, and have to come to the same cluster as the same user."""

import asyncio
import base64
import json
import os
import socket
import subprocess
import sys
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta

import pytest

from qosgate.client.access import Access
from qosgate.client.api import Collection, connect
from qosgate.client.errors import ClusterError
from testbed.control_plane import ControlPlane, write_certificates
from testbed.processes import Process, free_port
from tests.mock_server import mock_server

REVIEWS = Collection("authentication.k8s.io/v1", "selfsubjectreviews")
PROXY_VARIABLES = [
    name for each in ("http", "https", "no", "all") for name in (f"{each}_proxy", f"{each.upper()}_PROXY")
]
PLUGIN = """#!{python}
import json, os, sys
with open({log!r}, "a") as log:
    print(os.environ["KUBERNETES_EXEC_INFO"].strip(), file=log)
print("Open the login page, and enter ABCD.", file=sys.stderr)
print(json.dumps({{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {status!r}}}))
sys.exit(int(os.environ["STATUS"]))
"""


@pytest.fixture
def write(plane, tmp_path, monkeypatch):
    """Writes kubeconfigs into a folder that is not the working one, and lists them in KUBECONFIG."""

    def write(user=None, cluster=None, name="test"):
        cluster = {"server": plane.url, "certificate-authority": str(plane.directory / "ca.crt"), **(cluster or {})}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": plane.tokens["admin"]} if user is None else user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }
        paths.append(write.folder / f"config-{len(paths)}")
        paths[-1].write_text(json.dumps(config))
        monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))

    write.folder = tmp_path / "kube"
    write.folder.mkdir()
    write.paths = paths = []
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in (*PROXY_VARIABLES, "KUBERNETES_SERVICE_HOST", "KUBERC", "KUBECTL_KUBERC"):
        monkeypatch.delenv(name, raising=False)
    return write


def ours(access=None, calls=1):
    async def ask():
        async with connect(access or Access()) as client:
            return [(await client.call("create", REVIEWS, {}))["status"]["userInfo"] for _ in range(calls)][-1]

    return asyncio.run(ask())


@pytest.fixture
def agreed(need):
    """The name of the user that both come as, or None where both fail."""

    def agreed(*flags, **access):
        command = [need("kubectl"), "auth", "whoami", "-ojson", "--request-timeout=3s", *flags]
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL)
        if done.returncode:
            with pytest.raises(ClusterError):
                ours(Access(**access))
            return None
        user = json.loads(done.stdout)["status"]["userInfo"]
        assert ours(Access(**access)) == user
        return user["username"]

    return agreed


def test_of_several_files_the_first_counts_and_the_context_is_named(write, agreed, plane, qosgate):
    write.paths += [write.folder / "missing", write.folder / "empty"]
    write.paths[1].touch()
    write(name="staging")
    write({"token": plane.tokens["stranger"]}, name="production")
    write({"token": plane.tokens["qosgate"]}, name="staging")
    assert (agreed(), agreed("--context=production", context="production")) == ("admin", "stranger")
    assert agreed("--context=none", context="none") is None
    for command in ("scan", "plan", "report", "explain pod/a", "rollout status", "rollout undo", "check --cluster ."):
        assert f'Using the context "staging", at {plane.url}.' in qosgate(*command.split()).stderr


def test_impersonation_comes_from_the_kubeconfig_or_the_flags(write, agreed, plane, qosgate):
    write(
        {
            "token": plane.tokens["admin"],
            "as": "ann",
            "as-uid": "7",
            "as-groups": ["a", "b"],
            "as-user-extra": {"x.io/y": ["1", "2"]},
        }
    )
    assert agreed() == "ann"
    assert agreed("--as=bo", "--as-group=c", as_user="bo", as_groups=("c",)) == "bo"
    assert 'User "bo" cannot' in qosgate("scan", "--as=bo").stderr


def test_a_token_file_beside_the_kubeconfig_may_end_in_a_newline(write, agreed, plane):
    (write.folder / "token").write_text(f"{plane.tokens['stranger']}\n")
    write({"tokenFile": "token"})
    assert agreed() == "stranger"


@pytest.mark.parametrize("file", ["empty", "missing"])
def test_a_token_stands_in_for_its_file(write, agreed, plane, file):
    (write.folder / "empty").touch()
    write({"tokenFile": file, "token": plane.tokens["stranger"]})
    assert agreed() == "stranger"


def test_a_ca_beside_insecure_is_refused(write, agreed):
    write(cluster={"insecure-skip-tls-verify": True})
    assert agreed() is None


def test_a_ca_is_trusted_as_kubectl_trusts_it(write, agreed, tmp_path):
    def openssl(words):
        subprocess.run(["openssl", *words.split()], cwd=tmp_path, check=True, capture_output=True)

    def answer(_):
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        return 201, {}, json.dumps(review | {"status": {"userInfo": {"username": "old"}}}).encode()

    # Like those of older EKS and MicroK8s clusters: with no key usage and no key identifiers.
    bare = "subjectKeyIdentifier=none\nauthorityKeyIdentifier=none\n"
    (tmp_path / "x").write_text(f"[ca]\nbasicConstraints=CA:true\n{bare}[tls]\nsubjectAltName=IP:127.0.0.1\n{bare}")
    for name, signer in (("ca", "-key ca.key"), ("tls", "-CA ca.crt -CAkey ca.key")):
        openssl(f"req -new -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.csr")
        openssl(f"x509 -req -in {name}.csr {signer} -extfile x -extensions {name} -out {name}.crt")
    with mock_server(answer, tmp_path) as url:
        write(cluster={"server": url, "certificate-authority": str(tmp_path / "ca.crt")})
        write(cluster={"server": url}, name="other-ca")
        assert (agreed(), agreed("--context=other-ca", context="other-ca")) == ("old", None)


@pytest.mark.parametrize(
    ("no_proxy", "user"), [("10.0.0.0/8, 0.0.0.0/8", "admin"), ("*", "admin"), ("10.0.0.0/8", None)]
)
def test_no_proxy_takes_a_range(write, agreed, plane, monkeypatch, no_proxy, user):
    # This address leads to loopback too, but is not exempt from proxies.
    write(cluster={"server": plane.url.replace("127.0.0.1", "0.0.0.0"), "tls-server-name": "localhost"})
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("NO_PROXY", no_proxy)
        assert agreed() == user


def test_a_socks_proxy_is_refused_with_a_way_round_that_works(write, need, plane, tmp_path):
    write(cluster={"proxy-url": "socks5://me:hunter2@127.0.0.1:1"})
    with pytest.raises(ClusterError, match="Run `kubectl proxy`"):
        ours()
    port = free_port()
    with Process(
        [need("kubectl"), "proxy", "--kubeconfig", plane.kubeconfig(), f"--port={port}"], tmp_path / "log"
    ) as proxy:
        write({}, {"server": f"http://127.0.0.1:{port}"}, "proxied")
        proxy.wait_until(lambda: "Starting" in proxy.log.read_text())
        assert ours(Access(context="proxied"))["username"] == "admin"


@pytest.fixture
def plugin(write, plane):
    """Gives the requests that it has been run with so far."""

    def plugin(status=0, expires=timedelta(hours=1), **printed):
        printed = printed or {
            "token": plane.tokens["stranger"],
            "expirationTimestamp": f"{datetime.now(UTC) + expires:%Y-%m-%dT%H:%M:%SZ}",
        }
        script, log = write.folder / "login", write.folder / "log"
        script.write_text(PLUGIN.format(python=sys.executable, log=str(log), status=printed))
        script.chmod(0o755)
        common = {
            "apiVersion": "client.authentication.k8s.io/v1",
            "interactiveMode": "IfAvailable",
            "provideClusterInfo": True,
        }
        extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
        write(
            {"exec": {"command": "./login", "env": [{"name": "STATUS", "value": str(status)}], **common}},
            {"extensions": [extension]},
        )
        return lambda: list(map(json.loads, log.read_text().splitlines()))

    return plugin


def test_a_plugin_beside_the_kubeconfig_is_asked_what_kubectl_asks_and_its_prompt_is_shown(plugin, agreed, qosgate):
    requests = plugin()
    assert agreed() == "stranger"
    assert requests()[0] == requests()[-1]
    assert "enter ABCD" in qosgate("scan").stderr


@pytest.mark.parametrize(("expires", "runs"), [(timedelta(hours=1), 1), (timedelta(hours=-1), 3)])
def test_a_plugins_token_is_reused_until_it_expires(plugin, expires, runs):
    requests = plugin(expires=expires)
    assert (ours(calls=3)["username"], len(requests())) == ("stranger", runs)


def test_a_plugins_failure_is_reported_as_such(plugin, agreed, qosgate, plane):
    plugin(status=3)
    stderr = qosgate("scan").stderr
    assert (agreed(), "failed with the status 3" in stderr, "RBAC" in stderr, plane.tokens["stranger"] in stderr) == (
        None,
        True,
        False,
        False,
    )


def test_a_client_certificate_from_the_kubeconfig_or_a_plugin(write, plugin, agreed, tmp_path):
    write_certificates(client := tmp_path / "client")
    key = (client / "tls.key").read_text()
    subprocess.run(
        ["openssl", "req", "-x509", "-key", client / "tls.key", "-subj", "/CN=cy", "-out", client / "cy.crt"],
        check=True,
    )
    certificate = (client / "cy.crt").read_text()
    with ControlPlane(tmp_path / "plane", [f"--client-ca-file={client / 'cy.crt'}"]) as own:
        cluster = {"server": own.url, "certificate-authority": str(own.directory / "ca.crt")}
        write(
            {
                "client-certificate-data": base64.b64encode(certificate.encode()).decode(),
                "client-key": "../client/tls.key",
            },
            cluster,
        )
        assert agreed() == "cy"
        write.paths.clear()
        plugin(clientCertificateData=certificate, clientKeyData=key)
        config = json.loads(write.paths[0].read_text())
        write.paths[0].write_text(json.dumps(config | {"clusters": [{"name": "test", "cluster": cluster}]}))
        assert agreed() == "cy"


@pytest.mark.parametrize(
    ("user", "cluster"),
    [
        ({"auth-provider": {"name": "oidc", "config": {"refresh-token": "hunter2", "id-token": "a.hunter2.b"}}}, {}),
        ({"auth-provider": {"name": "unheard-of", "config": {"access-token": "hunter2"}}}, {}),
        ({"token": "hunter2\nhunter2"}, {}),
        ({"token": ["hunter2"]}, {}),
        ({"tokenFile": "hunter2"}, {}),
        ({"client-key": "hunter2"}, {}),
        ({"as": "hunter2\n"}, {}),
        (None, {"tls-server-name": "hunter2..b"}),
        (None, {"certificate-authority-data": "//7+"}),
        ({"username": "me", "password": "hunter2"}, {}),
        ({"client-certificate-data": "hunter2", "client-key-data": "hunter2="}, {}),
        ({"client-certificate-data": "hunter22", "client-key-data": "hunter22"}, {}),
        (None, {"server": "https://me:hunter2@127.0.0.1:1"}),
        (None, {"server": "https://me:hunter2"}),
        (None, {"proxy-url": "http://me:hunter2@127.0.0.1:1"}),
    ],
)
def test_no_error_prints_a_credential(write, qosgate, user, cluster):
    write(user, cluster)
    run = qosgate("scan")
    assert (run.returncode, "hunter2" in run.stdout + run.stderr, "command failed" in run.stderr) == (
        2,
        False,
        False,
    ), run.stderr


def test_a_proxy_that_is_down_is_named_as_the_proxy(write, qosgate):
    write(cluster={"proxy-url": "http://127.0.0.1:1"})
    assert "there is no connection to the proxy at 127.0.0.1:1" in qosgate("scan").stderr


def test_a_429_is_tried_again(write):
    answers = [(429, {"Retry-After": 1}, b"{}"), (201, {}, b'{"status": {"userInfo": "at last"}}')]
    with mock_server(lambda _: answers.pop(0)) as url:
        write(cluster={"server": url})
        assert ours() == "at last"


ALLOWLIST = "credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist:"


@pytest.mark.parametrize(
    ("kuberc", "variables", "is_run"),
    [
        ("", {}, True),
        ("credentialPluginPolicy: AllowAll", {}, True),
        ("credentialPluginPolicy: DenyAll", {}, False),
        ("credentialPluginPolicy: DenyAll", {"KUBERC": "off"}, True),
        ("credentialPluginPolicy: DenyAll", {"KUBECTL_KUBERC": "false"}, True),
        ("credentialPluginPolicy: DenyAll", {"KUBERC": os.devnull}, True),
        ("", {"KUBERC": "missing"}, False),
        (ALLOWLIST + " [{command: other}, {command: FOLDER/login}]", {}, True),
        (ALLOWLIST + " [{name: FOLDER/login}]", {}, True),
        (ALLOWLIST + " [{command: login}]", {"PATH": "FOLDER"}, True),
        (ALLOWLIST + " [{command: login}]", {}, False),
        (ALLOWLIST + " []", {}, False),
        ("credentialPluginAllowlist: [{command: FOLDER/login}]", {}, False),
        ("credentialPluginPolicy: denyall", {}, False),
    ],
)
def test_kuberc_decides_whether_a_plugin_is_run(plugin, write, tmp_path, monkeypatch, kuberc, variables, is_run):
    plugin()
    (tmp_path / ".kube").mkdir()
    header = "apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\n"
    (tmp_path / ".kube/kuberc").write_text(header + kuberc.replace("FOLDER", str(write.folder)))
    for name, value in variables.items():
        monkeypatch.setenv(name, value.replace("FOLDER", str(write.folder)))
    with nullcontext() if is_run else pytest.raises(ClusterError, match="kuberc"):
        ours()
    assert (write.folder / "log").exists() == is_run


def test_no_private_key_is_on_disk_once_a_request_is_under_way(write, qosgate, plane, tmp_path):
    def look(_):
        found.append([each.name for each in temporary.rglob("*")])
        return 403, {}, b"{}"

    (temporary := tmp_path / "tmp").mkdir()
    found, names = [], {"client-certificate-data": "tls.crt", "client-key-data": "tls.key"}
    pair = {key: base64.b64encode((plane.directory / name).read_bytes()).decode() for key, name in names.items()}
    with mock_server(look, plane.directory) as url:
        write(pair, {"server": url})
        qosgate("scan", env=os.environ | {"TMPDIR": str(temporary)})
    assert (found[0], list(temporary.iterdir())) == ([], [])


def test_no_credential_travels_in_the_clear(write):
    def answer(call):
        return 201, {}, json.dumps({"status": {"userInfo": call.headers.get("Authorization")}}).encode()

    with mock_server(answer) as url:
        write(cluster={"server": url})
        assert ours() is None


def test_a_name_that_is_there_twice_is_refused(write, agreed):
    write()
    config = json.loads(write.paths[0].read_text())
    write.paths[0].write_text(json.dumps(config | {"users": config["users"] * 2}))
    assert agreed() is None


def test_a_token_that_is_refused_is_read_again(write, plane):
    async def ask():
        async with connect(Access()) as client:
            with pytest.raises(ClusterError, match="401"):
                await client.call("create", REVIEWS, {})
            (write.folder / "token").write_text(plane.tokens["stranger"])
            return (await client.call("create", REVIEWS, {}))["status"]["userInfo"]["username"]

    (write.folder / "token").write_text("expired")
    write({"tokenFile": "token"})
    assert asyncio.run(ask()) == "stranger"
