"""The certificate by which a server is known: the site's, or one that it makes on first use."""

import os
import re
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from rota.model.errors import InputError, Origin
from rota.runner.pinned import fingerprint

_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
_MAX_PEM_BYTES = 2**20
_NO_EXPIRY = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)  # As RFC 5280 writes it.


def load(cert: str, key: str | None, mend: str) -> tuple[ssl.SSLContext, str]:
    """A context to serve with, and the certificate's fingerprint."""

    def no_passphrase() -> bytes:
        raise InputError("the key has a passphrase.", mend, Origin(key or cert))

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    found = _PEM.search(_read(cert, mend))
    if found is None:
        raise InputError("this is not a certificate in PEM form.", mend, Origin(cert))
    _read(key or cert, mend)  # OpenSSL would not say which file it cannot open.
    try:
        context.load_cert_chain(cert, key, no_passphrase)
    except ssl.SSLError:
        cause = "this file does not hold the certificate's key, in PEM form."
        raise InputError(cause, mend, Origin(key or cert)) from None
    return context, fingerprint(ssl.PEM_cert_to_DER_cert(found[0].decode()))


def _read(path: str, mend: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(_MAX_PEM_BYTES)
    except OSError as error:
        raise InputError(f"cannot read this file: {error.strerror}.", mend, Origin(path)) from None


def make(path: str, host: str) -> None:
    """Write a self-signed certificate and its key as one file, whole or not at all."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "rota")])
    name: x509.GeneralName
    try:
        name = x509.IPAddress(ip_address(host))
    except ValueError:
        name = x509.DNSName(host)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.now(UTC) - timedelta(days=1))
        .not_valid_after(_NO_EXPIRY)
        .add_extension(x509.SubjectAlternativeName([name]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, draft = serialization.Encoding.PEM, f"{path}.new"
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(certificate.public_bytes(pem))
        file.write(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        file.flush()
        os.fsync(file.fileno())
    os.replace(draft, path)
