"""A throwaway certificate authority, for trying gatekeeper before the hospital issues keys."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from gatekeeper.signing.certificates import SEAL_UNIT, TRIAL_UNIT, to_pem
from gatekeeper.site.folder import TRUST_FILE, Site, create

_LIFETIME = timedelta(days=3650)
_NAMES = {"seal": "seal", "dpo": "data protection officer", "controller": "controller"}


@dataclass(frozen=True)
class Identity:
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey


def create_trial_site(
    folder: Path, hospital: str = "Trial hospital", *, extras: Mapping[str, object] | None = None
) -> Site:
    """A site with a key for every role. Its authority's own key is discarded."""
    authority = _issue("Trial authority", None)
    files = {TRUST_FILE: to_pem([authority.certificate])}
    signers = []
    for role, name in _NAMES.items():
        identity = _issue(f"Trial {name}", authority, *([SEAL_UNIT] if role == "seal" else []))
        certificate, key = f"certificates/{role}.pem", f"keys/{role}.key"
        files[certificate] = to_pem([identity.certificate])
        files[key] = identity.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        signers.append({"role": role, "certificate": certificate, "key": key})
    values = {"hospital": hospital, "trial": True, "signers": signers, **(extras or {})}
    return create(folder, values, files)


def _issue(name: str, issuer: Identity | None, *units: str) -> Identity:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name(
        [x509.NameAttribute(x509.NameOID.ORGANIZATIONAL_UNIT_NAME, u) for u in (TRIAL_UNIT, *units)]
        + [x509.NameAttribute(x509.NameOID.COMMON_NAME, name)]
    )
    is_root = issuer is None
    issuing_key = issuer.key if issuer else key
    usage = x509.KeyUsage(
        digital_signature=not is_root,
        content_commitment=not is_root,
        key_cert_sign=is_root,
        crl_sign=is_root,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer.certificate.subject if issuer else subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))  # a verifier's clock may lag
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.BasicConstraints(ca=is_root, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(issuing_key.public_key()),
            critical=False,
        )
        .sign(issuing_key, hashes.SHA256())
    )
    return Identity(certificate, key)
