"""Whether a certificate leads to a trusted authority, and stood at a given moment. Offline."""

import asyncio
import logging
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import pairwise

from asn1crypto import x509 as asn1
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509 import Certificate
from pyhanko_certvalidator import CertificateValidator, ValidationContext
from pyhanko_certvalidator.errors import PathError, ValidationError

from gatekeeper.signing.certificates import Trust, may_sign, name_of
from gatekeeper.signing.revocation import revoked_on

# pyHanko logs a traceback for each finding that we report in words.
for _library in ("pyhanko", "pyhanko_certvalidator"):
    logging.getLogger(_library).addHandler(logging.NullHandler())
    logging.getLogger(_library).propagate = False


def to_asn1(certificate: Certificate) -> asn1.Certificate:
    return asn1.Certificate.load(certificate.public_bytes(Encoding.DER))


def from_asn1(certificate: asn1.Certificate) -> Certificate:
    return x509.load_der_x509_certificate(certificate.dump())


def context(
    trust: Trust, moment: datetime | None = None, intermediates: Iterable[Certificate] = ()
) -> ValidationContext:
    return ValidationContext(
        trust_roots=[to_asn1(authority) for authority in trust.authorities],
        other_certs=[to_asn1(link) for link in intermediates],
        moment=moment or datetime.now(UTC),
        allow_fetching=False,
    )


def fault(
    certificate: Certificate,
    intermediates: Iterable[Certificate],
    trust: Trust,
    stamped: datetime | None = None,
    *,
    in_force_at: datetime | None = None,
) -> str | None:
    """Why the certificate cannot sign, as the end of a sentence about it.

    It is judged at the time of a trusted stamp, else now: a signer's own clock proves nothing.
    """
    moment = in_force_at or stamped or datetime.now(UTC)
    if not may_sign(certificate):
        return "is an authority's own, or was not issued for signing"
    if lapse := _lapse(certificate, moment):
        return lapse
    validator = CertificateValidator(
        to_asn1(certificate), None, context(trust, moment, intermediates)
    )
    try:
        path = asyncio.run(validator.async_validate_path())
    except (PathError, ValidationError):
        return "does not lead to an authority in the trust file by a valid chain"
    links = [from_asn1(link) for link in path.iter_certs(include_root=True)]
    if lapse := _lapse(links[0], moment):
        return f"depends on {name_of(links[0])}, which {lapse}"
    for issuer, issued in pairwise(links):
        if when := revoked_on(issued, issuer, trust.revocations, stamped):
            via = "" if issued == certificate else f"depends on {name_of(issued)}, which "
            return f"{via}was revoked on {when:%Y-%m-%d}"
    return None


def _lapse(certificate: Certificate, moment: datetime) -> str | None:
    if moment > certificate.not_valid_after_utc:
        return f"expired on {certificate.not_valid_after_utc:%Y-%m-%d}"
    if moment < certificate.not_valid_before_utc:
        return f"is not valid before {certificate.not_valid_before_utc:%Y-%m-%d}"
    return None
