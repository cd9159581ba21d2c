"""The life of the self-managed TLS Secret, as a pure function from its data to what it should hold next.

Replicas need no leader: each proposes the next step, and the API server accepts only the first proposal.

    steady      tls.crt and tls.key are served, and ca.crt holds their CA
    announced   next.crt and next.key wait, and ca.crt holds both CAs
    published   as before, and `since` says when the API server was first seen to trust both
    switched    the next pair has become tls.crt and tls.key, `since` says when, and ca.crt still holds both
"""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization

from qosgate.tls.issuing import LIFETIME, issue

SecretData = Mapping[str, bytes]

_RENEW_BEFORE = LIFETIME / 3


def next_step(
    data: SecretData, names: Sequence[str], now: datetime, overlap: timedelta, *, published: bool, requested: bytes
) -> SecretData:
    """`published`: every webhook holds `ca.crt`. `requested`: a token whose change asks for a rotation."""
    serving = _usable(data, "tls", now)
    if serving is None:
        fresh = issue(names, now)
        return {"ca.crt": fresh.ca, "tls.crt": fresh.certificate, "tls.key": fresh.key, "requested": requested}
    certificate, its_ca = serving
    since = _since(data)
    rest = {key: data[key] for key in ("ca.crt", "tls.crt", "tls.key", "requested") if key in data}
    stamp = now.isoformat().encode()
    if _usable(data, "next", now):
        if not published:
            return {**rest, "next.crt": data["next.crt"], "next.key": data["next.key"]}
        if since is None:
            return {**data, "since": stamp}
        if now < since + overlap:
            return data
        return {**rest, "tls.crt": data["next.crt"], "tls.key": data["next.key"], "since": stamp}
    if since is not None:
        return data if now < since + overlap else {**rest, "ca.crt": its_ca}
    if (
        certificate.not_valid_after_utc - now < _RENEW_BEFORE
        or set(names) != _names_in(certificate)
        or requested not in (b"", data.get("requested"))
    ):
        fresh = issue(names, now)
        announced = {"ca.crt": its_ca + fresh.ca, "next.crt": fresh.certificate, "next.key": fresh.key}
        return {**rest, **announced, "requested": requested}
    return data


def is_whole(data: SecretData, now: datetime) -> bool:
    return _usable(data, "tls", now) is not None


def _usable(data: SecretData, stem: str, now: datetime) -> tuple[x509.Certificate, bytes] | None:
    """The pair's certificate and its CA, if the pair is whole, in date, and signed by a CA in `ca.crt`."""
    try:
        certificate = x509.load_pem_x509_certificate(data[f"{stem}.crt"])
        key = serialization.load_pem_private_key(data[f"{stem}.key"], None)
        ca = next(
            each for each in x509.load_pem_x509_certificates(data["ca.crt"]) if each.subject == certificate.issuer
        )
        certificate.verify_directly_issued_by(ca)
    except (KeyError, ValueError, TypeError, StopIteration, InvalidSignature):
        return None
    if (
        key.public_key() != certificate.public_key()
        or not certificate.not_valid_before_utc <= now < certificate.not_valid_after_utc
    ):
        return None
    return certificate, ca.public_bytes(serialization.Encoding.PEM)


def _since(data: SecretData) -> datetime | None:
    try:
        return datetime.fromisoformat(data["since"].decode()).astimezone()
    except (KeyError, ValueError):
        return None


def _names_in(certificate: x509.Certificate) -> set[str]:
    return {
        str(name.value)
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
    }
