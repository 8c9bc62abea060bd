"""Certificates, revocation lists, and what a trust file says about them."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509 import Certificate
from cryptography.x509 import CertificateRevocationList as RevocationList

from gatekeeper.core.errors import InputError

_PEM_LIST = b"-----BEGIN X509 CRL-----"
# Organisational units by which a CA says what a certificate is for.
SEAL_UNIT = "gatekeeper seal"
TRIAL_UNIT = "gatekeeper trial"
# Extended key usages that allow signing a document: any, e-mail, and those for documents of
# RFC 9336, Microsoft and Adobe.
_FOR_DOCUMENTS = {
    "2.5.29.37.0",
    "1.3.6.1.5.5.7.3.4",
    "1.3.6.1.5.5.7.3.36",
    "1.3.6.1.4.1.311.10.3.12",
    "1.2.840.113583.1.1.5",
}


@dataclass(frozen=True)
class Trust:
    """What a verifier believes before opening a report."""

    authorities: tuple[Certificate, ...]
    seals: tuple[Certificate, ...]
    revocations: tuple[RevocationList, ...] = ()

    @property
    def roots(self) -> list[Certificate]:
        """The authorities that no other one here certified. The rest can be revoked."""
        return [
            own
            for own in self.authorities
            if own.issuer == own.subject or not any(issued(ca, own) for ca in self.authorities)
        ]

    def knows_as_seal(self, certificate: Certificate) -> bool:
        """A hospital's CA certifies many people, so its signature alone does not make a seal."""
        return certificate in self.seals if self.seals else SEAL_UNIT in units(certificate)


def load_trust(path: Path, crls: Iterable[Path] = ()) -> Trust:
    certificates = load_certificates(path)
    authorities = tuple(filter(is_authority, certificates))
    if not authorities:
        raise InputError(
            f"{path} holds no certificate of a certificate authority.",
            "Use the file trust/ca.pem from the hospital's site folder.",
        )
    return Trust(
        authorities,
        seals=tuple(found for found in certificates if found not in authorities),
        revocations=tuple(found for file in crls for found in load_revocations(file)),
    )


def load_certificates(path: Path) -> list[Certificate]:
    content = read(path)
    try:
        if is_pem(content):
            return x509.load_pem_x509_certificates(content)
        return [x509.load_der_x509_certificate(content)]
    except ValueError:
        raise InputError(
            f"{path} holds no readable certificate.", "Export it as PEM or DER."
        ) from None


def load_revocations(path: Path) -> list[RevocationList]:
    """Return every list in the file: a PEM file may hold several."""
    content = read(path)
    try:
        blocks = content.split(_PEM_LIST)[1:]
        found = [x509.load_pem_x509_crl(_PEM_LIST + block) for block in blocks]
        return found or [x509.load_der_x509_crl(content)]
    except ValueError:
        raise InputError(
            f"{path} holds no revocation list, or a damaged one.",
            "Fetch the CA's current CRL, as PEM or DER.",
        ) from None


def read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}.", "Check the path and who may read it."
        ) from None


def is_pem(content: bytes) -> bool:
    return b"-----BEGIN " in content


def to_pem(certificates: Iterable[Certificate]) -> bytes:
    return b"".join(certificate.public_bytes(Encoding.PEM) for certificate in certificates)


def fingerprint(certificate: Certificate) -> str:
    return certificate.fingerprint(hashes.SHA256()).hex()


def name_of(certificate: Certificate) -> str:
    names = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    return str(names[-1].value) if names else certificate.subject.rfc4514_string()


def units(certificate: Certificate) -> list[str]:
    found = certificate.subject.get_attributes_for_oid(x509.NameOID.ORGANIZATIONAL_UNIT_NAME)
    return [str(unit.value) for unit in found]


def is_authority(certificate: Certificate) -> bool:
    return any(
        isinstance(extension.value, x509.BasicConstraints) and extension.value.ca
        for extension in certificate.extensions
    )


def issued(authority: Certificate, certificate: Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True


def is_for_documents(certificate: Certificate) -> bool:
    """Whether its extended key usage, if it has one, allows signing a document."""
    return all(
        _FOR_DOCUMENTS & {purpose.dotted_string for purpose in extension.value}
        for extension in certificate.extensions
        if isinstance(extension.value, x509.ExtendedKeyUsage)
    )


def may_sign(certificate: Certificate) -> bool:
    return not is_authority(certificate) and all(
        extension.value.digital_signature or extension.value.content_commitment
        for extension in certificate.extensions
        if isinstance(extension.value, x509.KeyUsage)
    )
