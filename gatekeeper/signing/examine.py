"""Reads a signed report: who signed it, whether it is untouched, and what lies under the seal."""

import hashlib
import struct
import zlib
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from io import BytesIO

from asn1crypto import cms
from cryptography import exceptions, x509
from pyhanko.pdf_utils.misc import PdfError
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign.fields import MDPPerm
from pyhanko.sign.validation import KeyUsageConstraints, validate_pdf_signature
from pyhanko.sign.validation.pdf_embedded import EmbeddedPdfSignature
from pyhanko.sign.validation.status import SignatureCoverageLevel

from gatekeeper.core.errors import Problem, VerificationError
from gatekeeper.core.frozen import Frozen
from gatekeeper.signing import additions, certificates, chain, envelope, stamps
from gatekeeper.signing.certificates import Trust, fingerprint
from gatekeeper.signing.fields import REJECTION_SUFFIX, SEAL_FIELD, STAMP_PREFIX, Roster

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
    revocation_checked: bool  # against a list that is current now
    revocation_checked_at_signing: bool = False  # against one that was current at its time stamp


@dataclass(frozen=True)
class Examined:
    """Nothing in it may be believed unless `problems` is empty."""

    sealed_sha256: str  # of the document as it was sealed, which later signatures do not change
    attachments: dict[str, bytes]  # those under the seal, by name
    signatures: tuple[Signature, ...]
    time_stamps: tuple[stamps.Stamp, ...]  # on signatures and on the document, oldest first
    allows_more_signatures: bool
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
    if not embedded or embedded[0].field_name != SEAL_FIELD or additions.is_time_stamp(embedded[0]):
        raise VerificationError("The report bears no seal.", ASK_FOR_ORIGINAL)
    # Read what was sealed from the sealed bytes alone, whatever later revisions claim.
    as_sealed = pdf[: additions.end_of(embedded[0])]
    sealed = PdfFileReader(BytesIO(as_sealed))
    examiner = _Examiner(
        pdf,
        Roster.read(sealed.root),
        replace(trust, revocations=(*trust.revocations, *stamps.embedded_revocations(reader))),
        stamps.embedded_certificates(reader),
    )
    signed = [found for found in embedded if not additions.is_time_stamp(found)]
    signatures: list[Signature] = []
    for found in reversed(embedded):  # a time stamp vouches for all that came before it
        if additions.is_time_stamp(found):
            examiner.document_stamp(found)
        else:
            signatures.insert(0, examiner.signature(found))

    problems = [
        _changed(f"The signature of {signature.name} is drawn outside the place reserved for it.")
        for found, signature in zip(signed, signatures, strict=True)
        if additions.shows_elsewhere(found, sealed)
    ]
    problems += examiner.problems
    if not additions.only_signatures_added(pdf, reader, sealed):
        problems.append(_changed("Something other than a signature was added to the report."))
    if embedded[0].docmdp_level != MDPPerm.FILL_FORMS:
        problems.append(_changed("The seal does not certify the report."))
    problems += _shared_keys(signed, signatures)
    return Examined(
        hashlib.sha256(as_sealed).hexdigest(),
        _attachments(sealed),
        tuple(signatures),
        tuple(examiner.time_stamps),
        not any(_locks(found, examiner.roster) for found in signed),
        tuple(problems),
    )


class _Examiner:
    """Judges a report's signatures and time stamps, from the last to the first."""

    def __init__(
        self, pdf: bytes, roster: Roster, trust: Trust, carried: list[x509.Certificate]
    ) -> None:
        self.pdf, self.roster, self.trust, self.carried = pdf, roster, trust, carried
        self.problems: list[Problem] = []
        self.time_stamps: list[stamps.Stamp] = []
        self.existed_at: datetime | None = None  # by the nearest trusted stamp on the document

    def document_stamp(self, found: EmbeddedPdfSignature) -> None:
        """An archive's server may be unknown here. Its stamp then neither proves nor harms."""
        stamp = self._stamp(found.signed_data, found.compute_digest)
        whole = found.evaluate_signature_coverage() >= SignatureCoverageLevel.ENTIRE_REVISION
        if not (stamp.intact and whole and envelope.is_untouched(found, self.pdf, self.roster)):
            self.problems.insert(0, _changed("The report was changed after a time stamp."))
        elif stamp.trusted:
            self.existed_at = stamp.time
        elif found.field_name.startswith(STAMP_PREFIX):
            self.problems.insert(0, _untrusted("The report's time stamp cannot be trusted."))

    def signature(self, found: EmbeddedPdfSignature) -> Signature:
        certificate = chain.from_asn1(found.signer_cert)
        role = found.field_name.removesuffix(REJECTION_SUFFIX)
        if role != SEAL_FIELD and role not in self.roster.roles:  # other software named the field
            role = self.roster.role_of(fingerprint(certificate)) or "no role"
        name = certificates.name_of(certificate)

        stamped = None
        if token := envelope.time_stamp_token(found):
            value = found.signer_info["signature"].native
            stamped = self._stamp(token["content"], stamps.digest_of(value)).proven_time
        time = stamped or found.self_reported_timestamp or self.existed_at
        if time is None:
            raise VerificationError(f"The signature of {name} states no time.", ASK_FOR_ORIGINAL)
        self.problems[:0] = self._faults(found, certificate, role, stamped)

        checked = partial(chain.was_checked, certificate, self.carried, self.trust)
        return Signature(
            role=role,
            rejects=found.field_name.endswith(REJECTION_SUFFIX),
            name=name,
            subject=certificate.subject.rfc4514_string(),
            fingerprint=fingerprint(certificate),
            reason=str(found.sig_object.get("/Reason", "")),
            time=time,
            time_stamped=stamped is not None,
            trial=certificates.TRIAL_UNIT in certificates.units(certificate),
            revocation_checked=checked(),
            revocation_checked_at_signing=bool(proven := stamped or self.existed_at)
            and checked(proven),
        )

    def _stamp(self, token: cms.SignedData, digest: stamps.Digest) -> stamps.Stamp:
        stamp = stamps.read_stamp(token, digest, self.trust, self.carried, self.existed_at)
        self.time_stamps.insert(0, stamp)
        return stamp

    def _faults(
        self,
        found: EmbeddedPdfSignature,
        certificate: x509.Certificate,
        role: str,
        stamped: datetime | None,
    ) -> list[Problem]:
        who, proven = f"{certificates.name_of(certificate)} ({role})", stamped or self.existed_at
        faults = []
        if (
            envelope.time_stamp_token(found)
            and envelope.is_ours(found, self.roster)
            and not stamped
        ):
            faults.append(
                _untrusted(f"The time stamp on the signature of {who} cannot be trusted.")
            )
        lenient = self.roster.version < 3
        if fault := chain.fault(certificate, self.carried, self.trust, proven, any_purpose=lenient):
            faults.append(_untrusted(f"The certificate of {who} {fault}."))
        if found.field_name == SEAL_FIELD:
            if not self.trust.knows_as_seal(certificate):
                faults.append(_untrusted(f"The trust file does not know {who} as a seal."))
        elif not any(
            role == r and fingerprint(certificate) in own for r, own in self.roster.roles.items()
        ):
            faults.append(_changed(f"The sealed report does not name {who} for that role."))

        status = validate_pdf_signature(
            found,
            chain.context(self.trust, proven, self.carried),
            key_usage_settings=KeyUsageConstraints(key_usage=set()),  # chain.fault has judged it
        )
        if not (
            status.intact
            and status.valid
            and status.docmdp_ok
            and status.coverage
            in (SignatureCoverageLevel.ENTIRE_REVISION, SignatureCoverageLevel.ENTIRE_FILE)
            and envelope.is_untouched(found, self.pdf, self.roster)
        ):
            faults.append(_changed(f"The report was changed after {who} signed it."))
        if not status.trusted and not faults:
            faults.append(_untrusted(f"The signature of {who} is not valid, or its key is weak."))
        return faults


def _locks(found: EmbeddedPdfSignature, roster: Roster) -> bool:
    others = (role for role in roster.roles if role != found.field_name)
    return found.docmdp_level == MDPPerm.NO_CHANGES or (
        found.fieldmdp is not None and any(map(found.fieldmdp.is_locked, others))
    )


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


def _attachments(sealed: PdfFileReader) -> dict[str, bytes]:
    entries = sealed.root["/Names"]["/EmbeddedFiles"]["/Names"]
    attached = [entry.get_object() for entry in list(entries)[1::2]]
    by_name = {str(found["/UF"]): bytes(found["/EF"]["/F"].data) for found in attached}
    if len(by_name) < len(attached):
        raise ValueError("two attachments share a name")
    return by_name


def _changed(cause: str) -> Problem:
    return Problem(cause=cause, fix=ASK_FOR_ORIGINAL)


def _untrusted(cause: str) -> Problem:
    return Problem(cause=cause, fix=_CHECK_TRUST)
