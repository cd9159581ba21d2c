"""A CA and the one serving certificate that it ever signs."""

import ipaddress
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFETIME = timedelta(days=365)

# So that it is valid at once, however far this node's clock is ahead of the API server's.
_CLOCK_SKEW = LIFETIME


class Issued(NamedTuple):
    """In PEM. The CA's key is thrown away, so nobody can sign a second certificate with it."""

    ca: bytes
    certificate: bytes
    key: bytes


def issue(names: Sequence[str], now: datetime) -> Issued:
    ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    ca_name = _common_name(f"qosgate CA {x509.random_serial_number() % 16**12:012x}")

    def draft(subject: x509.Name, public_key: ec.EllipticCurvePublicKey, is_ca: bool) -> x509.CertificateBuilder:
        usage = x509.KeyUsage(
            digital_signature=True,
            key_cert_sign=is_ca,
            crl_sign=False,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            encipher_only=False,
            decipher_only=False,
        )
        return (
            x509.CertificateBuilder(
                ca_name, subject, public_key, x509.random_serial_number(), now - _CLOCK_SKEW, now + LIFETIME
            )
            .add_extension(x509.BasicConstraints(ca=is_ca, path_length=0 if is_ca else None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(public_key), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), critical=False)
        )

    serving = (
        draft(_common_name("qosgate"), key.public_key(), is_ca=False)
        .add_extension(x509.SubjectAlternativeName(map(_alternative_name, names)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )
    pem = serialization.Encoding.PEM
    return Issued(
        draft(ca_name, ca_key.public_key(), is_ca=True).sign(ca_key, hashes.SHA256()).public_bytes(pem),
        serving.sign(ca_key, hashes.SHA256()).public_bytes(pem),
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    )


def _common_name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _alternative_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)
