"""Reads a signed report: who signed it, whether it is untouched, and the record under the seal."""

import struct
import zlib
from dataclasses import dataclass
from datetime import datetime
from io import BytesIO

from cryptography import exceptions, x509
from pyhanko.pdf_utils.misc import PdfError
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign.fields import MDPPerm
from pyhanko.sign.validation import KeyUsageConstraints, validate_pdf_signature
from pyhanko.sign.validation.pdf_embedded import EmbeddedPdfSignature
from pyhanko.sign.validation.status import SignatureCoverageLevel

from gatekeeper.core.errors import Problem, VerificationError
from gatekeeper.core.frozen import Frozen
from gatekeeper.signing import certificates, chain, envelope, stamps
from gatekeeper.signing.certificates import Trust, fingerprint
from gatekeeper.signing.roster import REJECTION_SUFFIX, SEAL_FIELD, Roster

ASK_FOR_ORIGINAL = "Do not rely on it. Ask the hospital for the original."
_CHECK_TRUST = "Check that the trust file is the hospital's current one; if so, ask the hospital."

# pyHanko and the ASN.1 parsers below it meet damaged input with whichever error comes first.
DAMAGE = (
    PdfError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    AssertionError,
    RuntimeError,
    OSError,
    struct.error,
    zlib.error,
    x509.InvalidVersion,
    x509.DuplicateExtension,
    exceptions.UnsupportedAlgorithm,
)


class Signature(Frozen):
    role: str  # "seal", or a sign-off role
    rejects: bool = False
    name: str
    subject: str
    fingerprint: str
    reason: str
    time: datetime
    time_stamped: bool  # otherwise the time is only the signer's clock
    trial: bool
    revocation_checked: bool


@dataclass(frozen=True)
class Examined:
    """Nothing in it may be believed unless `problems` is empty."""

    record: bytes
    roster: Roster
    signatures: tuple[Signature, ...]
    problems: tuple[Problem, ...]


def examine(pdf: bytes, trust: Trust) -> Examined:
    """Raises VerificationError where there is not even a sealed record to look at."""
    try:
        return _examine(pdf, trust)
    except DAMAGE:
        raise VerificationError(
            "The report is damaged, cut short or not one of gatekeeper's.", ASK_FOR_ORIGINAL
        ) from None


def _examine(pdf: bytes, trust: Trust) -> Examined:
    reader = PdfFileReader(BytesIO(pdf))
    embedded = reader.embedded_signatures
    if not embedded or embedded[0].field_name != SEAL_FIELD:
        raise VerificationError("The report bears no seal.", ASK_FOR_ORIGINAL)
    # Read what was sealed from the sealed bytes alone, whatever later revisions claim.
    sealed = PdfFileReader(BytesIO(pdf[: _end_of(embedded[0])]))
    roster = Roster.read(sealed.root)

    signatures, problems = [], []
    for found in embedded:
        signature, faults = _check(found, pdf, roster, trust)
        signatures.append(signature)
        problems += faults
    revisions = [found.signed_revision for found in embedded]
    if _end_of(embedded[-1]) != len(pdf) or revisions != list(
        range(sealed.total_revisions - 1, reader.total_revisions)
    ):
        problems.append(_changed("Something other than a signature was added to the report."))
    if embedded[0].docmdp_level != MDPPerm.FILL_FORMS:
        problems.append(_changed("The seal does not certify the report."))
    problems += _shared_keys(embedded, signatures)
    return Examined(_record(sealed), roster, tuple(signatures), tuple(problems))


def _check(
    found: EmbeddedPdfSignature, pdf: bytes, roster: Roster, trust: Trust
) -> tuple[Signature, list[Problem]]:
    role = found.field_name.removesuffix(REJECTION_SUFFIX)
    certificate = chain.from_asn1(found.signer_cert)
    carried = [chain.from_asn1(other) for other in found.other_embedded_certs]
    who = f"{certificates.name_of(certificate)} ({role})"
    problems = []

    token = envelope.time_stamp_token(found)
    value = found.signer_info["signature"].native
    stamped = stamps.stamped_time(token, value, trust) if token else None
    if token and not stamped:
        problems.append(_untrusted(f"The time stamp on the signature of {who} cannot be trusted."))
    if fault := chain.fault(certificate, carried, trust, stamped):
        problems.append(_untrusted(f"The certificate of {who} {fault}."))
    if found.field_name == SEAL_FIELD:
        if not trust.knows_as_seal(certificate):
            problems.append(_untrusted(f"The trust file does not know {who} as a seal."))
    elif not any(role == r and fingerprint(certificate) in own for r, own in roster.roles.items()):
        problems.append(_changed(f"The sealed report does not name {who} for that role."))

    status = validate_pdf_signature(
        found,
        chain.context(trust, stamped),
        chain.context(trust),
        key_usage_settings=KeyUsageConstraints(key_usage=set()),  # chain.fault has judged it
    )
    if not (
        status.intact
        and status.valid
        and status.docmdp_ok
        and status.coverage
        in (SignatureCoverageLevel.ENTIRE_REVISION, SignatureCoverageLevel.ENTIRE_FILE)
        and envelope.is_untouched(found, pdf)
        and set(map(fingerprint, carried)) <= set(roster.intermediates)
    ):
        problems.append(_changed(f"The report was changed after {who} signed it."))
    if not status.bottom_line and not problems:
        problems.append(_untrusted(f"The signature of {who} is not valid, or its key is weak."))

    time = stamped or found.self_reported_timestamp
    if time is None:
        raise VerificationError(f"The signature of {who} states no time.", ASK_FOR_ORIGINAL)
    signature = Signature(
        role=role,
        rejects=role != found.field_name,
        name=certificates.name_of(certificate),
        subject=certificate.subject.rfc4514_string(),
        fingerprint=fingerprint(certificate),
        reason=str(found.sig_object.get("/Reason", "")),
        time=time,
        time_stamped=stamped is not None,
        trial=certificates.TRIAL_UNIT in certificates.units(certificate),
        revocation_checked=any(
            crl.issuer == certificate.issuer
            and not certificates.is_stale(crl)
            and any(certificates.is_issued_by(crl, ca) for ca in (*trust.authorities, *carried))
            for crl in trust.revocations
        ),
    )
    return signature, problems


def _shared_keys(
    embedded: list[EmbeddedPdfSignature], signatures: list[Signature]
) -> list[Problem]:
    first_role: dict[bytes, str] = {}
    problems = []
    for found, signature in zip(embedded, signatures, strict=True):
        other = first_role.setdefault(found.signer_cert.public_key.sha256, signature.role)
        if other != signature.role:
            problems.append(_changed(f"One key signed both as {other} and as {signature.role}."))
    return problems


def _record(sealed: PdfFileReader) -> bytes:
    entries = sealed.root["/Names"]["/EmbeddedFiles"]["/Names"]
    attachments = [entry.get_object() for entry in list(entries)[1::2]]
    (record,) = (found for found in attachments if found["/UF"] == "record.json")
    return bytes(record["/EF"]["/F"].data)


def _end_of(signature: EmbeddedPdfSignature) -> int:
    _, _, start, length = signature.byte_range
    return int(start + length)


def _changed(cause: str) -> Problem:
    return Problem(cause=cause, fix=ASK_FOR_ORIGINAL)


def _untrusted(cause: str) -> Problem:
    return Problem(cause=cause, fix=_CHECK_TRUST)
