import json
import ssl
import threading
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from testbed.processes import eventually
from testbed.webhook import registration
from tests.builders import pod


@contextmanager
def mock_server(respond, tls_dir=None):
    """Serve `respond(request) -> (status, headers, body)` on loopback, and give its URL."""

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = respond(self)
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = handle_any

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # Clients hang up on purpose.
        if tls_dir:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls_dir / "tls.crt", tls_dir / "tls.key")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{'https' if tls_dir else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def other_webhook(plane, webhook, namespace, answer, kind="Mutating", name="zzz-other"):
    """Somebody else's webhook for one namespace or all, called in the order of its name. `answer` is given the pod."""
    calls = []

    def respond(call):
        review = json.loads(call.body)
        calls.append(None)
        response = {"uid": review["request"]["uid"], "allowed": True, **answer(review["request"]["object"])}
        if "patch" in response:
            response |= {"patchType": "JSONPatch", "patch": b64encode(json.dumps(response["patch"]).encode()).decode()}
        return 200, {}, json.dumps({**review, "request": None, "response": response}).encode()

    with mock_server(respond, webhook.directory) as url:
        options = (
            {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}} if namespace else {}
        )
        options |= {"reinvocationPolicy": "Never"} if kind == "Mutating" else {}
        stored = plane.create(registration(kind, name, url, webhook.directory / "ca.crt", ["pods"], **options))
        try:
            eventually(lambda: plane.submit(pod(namespace=namespace or "default"), dry_run=True) and calls)
            yield
        finally:
            plane.delete(stored)
