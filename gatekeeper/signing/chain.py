"""Whether a certificate leads to a trusted authority, and stood at a given moment. Offline.

pyHanko validates the path. Revocation is judged here, because pyHanko passes over a list whose next
update is due, and lets a stolen key's earlier signatures stand.
"""

import asyncio
import logging
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import pairwise

from asn1crypto import x509 as asn1
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509 import Certificate, ReasonFlags
from cryptography.x509 import CertificateRevocationList as RevocationList
from pyhanko_certvalidator import CertificateValidator, ValidationContext
from pyhanko_certvalidator.errors import PathError, ValidationError

from gatekeeper.signing.certificates import (
    Trust,
    is_authority,
    is_for_documents,
    issued,
    may_sign,
    name_of,
)

_STOLEN = {ReasonFlags.key_compromise, ReasonFlags.ca_compromise}
# A time-stamp server revoked for one of these keeps its earlier stamps: RFC 3161, section 4.
_RETIRED = {
    ReasonFlags.unspecified,
    ReasonFlags.affiliation_changed,
    ReasonFlags.superseded,
    ReasonFlags.cessation_of_operation,
}
_VOID_SINCE = x509.CRLEntryExtensionOID.INVALIDITY_DATE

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
        trust_roots=[to_asn1(authority) for authority in trust.roots],
        other_certs=[to_asn1(link) for link in (*trust.authorities, *intermediates)],
        moment=moment or datetime.now(UTC),
        allow_fetching=False,
    )


def fault(
    certificate: Certificate,
    intermediates: Iterable[Certificate],
    trust: Trust,
    proven: datetime | None = None,
    *,
    own_stamp: datetime | None = None,
    any_purpose: bool = False,
) -> str | None:
    """Return why the certificate cannot sign, as the end of a sentence about it.

    It is judged at the time that a trusted stamp has proven, else now: a signer's own clock proves
    nothing. A time-stamp server is judged at the time of its `own_stamp`.
    """
    moment = own_stamp or proven or datetime.now(UTC)
    if not may_sign(certificate):
        return "is an authority's own, or was not issued for signing"
    if not (any_purpose or is_for_documents(certificate)):
        return "has an extended key usage that does not allow signing documents"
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
    for issuer, link in pairwise(links):
        for entry in _revocations(link, issuer, trust):
            if _voids(entry, own_stamp if own_stamp and _reason(entry) in _RETIRED else proven):
                via = "" if link == certificate else f"depends on {name_of(link)}, which "
                return f"{via}was revoked on {entry.revocation_date_utc:%Y-%m-%d}"
    return None


def was_checked(
    certificate: Certificate,
    intermediates: Sequence[Certificate],
    trust: Trust,
    moment: datetime | None = None,
) -> bool:
    """Whether lists that were current at that moment would have named each link of its chain."""
    lists = [own for own in trust.revocations if not is_stale(own, moment)]
    links = [certificate]
    for link in links:  # it grows by each issuer whose list covers a link
        links += (
            issuer
            for issuer in {*trust.authorities, *intermediates}.difference(links)
            if issued(issuer, link)
            and any(_covers(own, link) and is_issued_by(own, issuer) for own in lists)
        )
    return any(root in links for root in trust.roots)


def is_issued_by(revocations: RevocationList, authority: Certificate) -> bool:
    return revocations.issuer == authority.subject and revocations.is_signature_valid(
        authority.public_key()  # type: ignore[arg-type]
    )


def is_stale(revocations: RevocationList, moment: datetime | None = None) -> bool:
    due = revocations.next_update_utc
    return due is not None and due < (moment or datetime.now(UTC))


def _lapse(certificate: Certificate, moment: datetime) -> str | None:
    if moment > certificate.not_valid_after_utc:
        return f"expired on {certificate.not_valid_after_utc:%Y-%m-%d}"
    if moment < certificate.not_valid_before_utc:
        return f"is not valid before {certificate.not_valid_before_utc:%Y-%m-%d}"
    return None


def _revocations(
    certificate: Certificate, issuer: Certificate, trust: Trust
) -> list[x509.RevokedCertificate]:
    """Return the entries that revoke it, in lists of any age. Only a hold can be lifted."""
    lists = [own for own in trust.revocations if is_issued_by(own, issuer)]
    entries: list[x509.RevokedCertificate] = []
    for own in sorted(lists, key=lambda own: (own.last_update_utc, _names(own, certificate))):
        entry = own.get_revoked_certificate_by_serial_number(certificate.serial_number)
        if entry is not None and _reason(entry) != ReasonFlags.remove_from_crl:
            entries.append(entry)
        elif entry is not None or _covers(own, certificate):
            entries = [kept for kept in entries if _reason(kept) != ReasonFlags.certificate_hold]
    return entries


def _names(revocations: RevocationList, certificate: Certificate) -> bool:
    serial = certificate.serial_number
    return revocations.get_revoked_certificate_by_serial_number(serial) is not None


def _reason(entry: x509.RevokedCertificate) -> ReasonFlags | None:
    reasons = (e.value.reason for e in entry.extensions if isinstance(e.value, x509.CRLReason))
    return next(reasons, None)


def _voids(entry: x509.RevokedCertificate, signed: datetime | None) -> bool:
    """Whether the entry voids a signature that is proven to have existed at that time.

    A stolen key's are all void, since the theft may lie long before anyone noticed it.
    """
    void_since = min(  # an authority may know that it was void before it could say so
        [entry.revocation_date_utc]
        + [e.value.invalidity_date_utc for e in entry.extensions if e.oid == _VOID_SINCE]
    )
    return signed is None or _reason(entry) in _STOLEN or signed >= void_since


def _covers(revocations: RevocationList, certificate: Certificate) -> bool:
    """A list can be limited in scope (RFC 5280, 5.2), and drops certificates that have expired."""
    if revocations.last_update_utc > certificate.not_valid_after_utc:
        return False
    return all(
        _in_scope(extension.value, certificate)
        if isinstance(extension.value, x509.IssuingDistributionPoint)
        else not (extension.critical or isinstance(extension.value, x509.DeltaCRLIndicator))
        for extension in revocations.extensions
    )


def _in_scope(scope: x509.IssuingDistributionPoint, certificate: Certificate) -> bool:
    others_only = (
        scope.only_contains_user_certs
        if is_authority(certificate)
        else scope.only_contains_ca_certs
    )
    if others_only or scope.only_contains_attribute_certs or scope.only_some_reasons:
        return False
    if not (scope.full_name or scope.relative_name):
        return True
    return any(
        set(point.full_name or ()) & set(scope.full_name or ())
        or (scope.relative_name and point.relative_name == scope.relative_name)
        for extension in certificate.extensions
        if isinstance(extension.value, x509.CRLDistributionPoints)
        for point in extension.value
    )
