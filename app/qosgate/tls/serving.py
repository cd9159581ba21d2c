"""The certificate in use, which can be replaced while connections are being served."""

import ssl
import tempfile
from datetime import datetime
from pathlib import Path

from cryptography import x509


class ServingCertificate:
    def __init__(self) -> None:
        self.expires: datetime | None = None
        self.load_errors = 0
        self.listener_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.listener_context.sni_callback = self._choose_context
        self._context = self.listener_context

    def load_files(self, certificate: Path, key: Path) -> None:
        """Raises `OSError` or `ValueError`, and then the last good pair stays in use."""
        # A new context each time: loading a mismatched pair into the live one would break every handshake.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            expires = x509.load_pem_x509_certificate(certificate.read_bytes()).not_valid_after_utc
            context.load_cert_chain(certificate, key, password="")
        except (OSError, ValueError):
            self.load_errors += 1
            raise
        self._context, self.expires = context, expires

    def load_pem(self, certificate: bytes, key: bytes) -> None:
        # `ssl` reads only files. This one has no name and lives in memory, so the key reaches no disk.
        with tempfile.TemporaryFile(dir="/dev/shm") as file:
            file.write(certificate + key)
            file.flush()
            path = Path(f"/proc/self/fd/{file.fileno()}")
            self.load_files(path, path)

    def _choose_context(self, connection: ssl.SSLSocket | ssl.SSLObject, _name: str | None, _: object) -> None:
        connection.context = self._context
