"""The store's certificate. Its authority is made for this process, and its key never leaves it."""

import ipaddress
import ssl
import tempfile
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from gcsperf.store import SERVICE_HOST

PEM = serialization.Encoding.PEM
# Long, because a program's clock runs ahead of the real one when its sleeps are modelled.
LIFETIME = timedelta(days=365)


class Certificates:
    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._issuer = _name("gcsperf's store")
        self._hosts = {"127.0.0.1", "localhost", SERVICE_HOST}
        may_sign = x509.KeyUsage(
            digital_signature=False,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            key_cert_sign=True,
            crl_sign=False,
            encipher_only=False,
            decipher_only=False,
        )
        authority = (
            self._begin(self._issuer, self._key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(may_sign, critical=True)
            .sign(self._key, hashes.SHA256())
        )
        self.authority = authority.public_bytes(PEM)
        """What a client is to trust."""
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # With HTTP/1.1 preferred, only gRPC, which offers nothing else, gets HTTP/2.
        self.context.set_alpn_protocols(["http/1.1", "h2"])
        self._issue()

    def cover(self, host: str) -> None:
        """Make it good for one more name by which a client knows the store."""
        if host not in self._hosts:
            self._hosts.add(host)
            self._issue()

    def _issue(self) -> None:
        key = ec.generate_private_key(ec.SECP256R1())
        names = x509.SubjectAlternativeName([_address(host) for host in sorted(self._hosts)])
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        certificate = (
            self._begin(_name("localhost"), key)
            .add_extension(names, critical=False)
            .add_extension(signer, critical=False)
            .sign(self._key, hashes.SHA256())
        )
        layout = serialization.PrivateFormat.PKCS8
        with tempfile.NamedTemporaryFile(buffering=0) as file:  # ssl reads only from a file.
            file.write(key.private_bytes(PEM, layout, serialization.NoEncryption()))
            file.write(certificate.public_bytes(PEM))
            self.context.load_cert_chain(file.name)

    def _begin(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey
    ) -> x509.CertificateBuilder:
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=self._issuer,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=1),
            not_valid_after=now + LIFETIME,
        )
        identifier = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        return builder.add_extension(identifier, critical=False)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _address(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
