"""What revocation lists say about a certificate, and when their silence means anything."""

from collections.abc import Iterable
from datetime import UTC, datetime

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.x509 import Certificate, ReasonFlags
from cryptography.x509 import CertificateRevocationList as RevocationList

from gatekeeper.signing.certificates import is_authority

_STOLEN = {ReasonFlags.key_compromise, ReasonFlags.ca_compromise}
_VOID_SINCE = x509.CRLEntryExtensionOID.INVALIDITY_DATE


def is_issued_by(revocations: RevocationList, authority: Certificate) -> bool:
    return revocations.issuer == authority.subject and revocations.is_signature_valid(
        authority.public_key()  # type: ignore[arg-type]
    )


def is_stale(revocations: RevocationList, moment: datetime | None = None) -> bool:
    due = revocations.next_update_utc
    return due is not None and due < (moment or datetime.now(UTC))


def revoked_on(
    certificate: Certificate,
    issuer: Certificate,
    lists: Iterable[RevocationList],
    stamped: datetime | None,
) -> datetime | None:
    """When the certificate was revoked, if that voids a signature with this time stamp.

    A list counts however old it is: pyHanko would pass over one whose next update is due. Only a
    time stamp from before the revocation saves a signature, and not when the key was stolen,
    which may have happened long before anyone noticed.
    """
    for revocations in lists:
        entry = revocations.get_revoked_certificate_by_serial_number(certificate.serial_number)
        if entry is None or not is_issued_by(revocations, issuer):
            continue
        reasons = {e.value.reason for e in entry.extensions if isinstance(e.value, x509.CRLReason)}
        if ReasonFlags.remove_from_crl in reasons:
            continue
        void_since = min(  # an authority may know that it was void before it could say so
            [entry.revocation_date_utc]
            + [e.value.invalidity_date_utc for e in entry.extensions if e.oid == _VOID_SINCE]
        )
        if stamped is None or reasons & _STOLEN or stamped >= void_since:
            return entry.revocation_date_utc
    return None


def was_checked(
    certificate: Certificate,
    lists: Iterable[RevocationList],
    authorities: Iterable[Certificate],
    moment: datetime | None = None,
) -> bool:
    """Whether a list that was current at that moment would have named the certificate."""
    issuers = [authority for authority in authorities if _issued(authority, certificate)]
    return any(
        _covers(revocations, certificate)
        and not is_stale(revocations, moment)
        and any(is_issued_by(revocations, issuer) for issuer in issuers)
        for revocations in lists
    )


def _issued(authority: Certificate, certificate: Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True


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
