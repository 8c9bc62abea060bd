"""What `verify` reports about a genuine report or notice, and what it leaves unproven."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Literal

from gatekeeper.core.frozen import Frozen
from gatekeeper.core.record import Record, ReleasedFile
from gatekeeper.core.withdrawal import Notice
from gatekeeper.signing.certificates import name_of
from gatekeeper.signing.examine import Examined, Signature
from gatekeeper.signing.stamps import Stamp

Status = Literal["released", "awaiting_signoff", "refused", "rejected", "withdrawn"]


class Verification(Frozen):
    release: bool  # False for a run's audit folder, and for a notice of withdrawal
    status: Status
    run_id: str
    hospital: str
    policy: str
    purpose: str
    recipient: str
    selected: str | None
    file: ReleasedFile | None
    files: tuple[ReleasedFile, ...] = ()  # every data file, `file` first
    codebook_sha256: str | None = None
    notice: Notice | None = None
    expires: date
    expired: bool
    trial: bool
    signatures: tuple[Signature, ...]
    missing_roles: tuple[str, ...]  # only an audit folder verifies with any
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Signed:
    """A report as it was read, once, so that what was checked is what gets signed next."""

    pdf: bytes
    record: Record
    signatures: tuple[Signature, ...]
    time_stamps: tuple[Stamp, ...]

    @property
    def missing_roles(self) -> tuple[str, ...]:
        if self.record.decision.status == "refused":
            return ()
        approved = {signature.role for signature in self.signatures if not signature.rejects}
        return tuple(role for role in self.record.policy.signoff if role not in approved)

    @property
    def rejection(self) -> Signature | None:
        return next((signature for signature in self.signatures if signature.rejects), None)

    @property
    def status(self) -> Status:
        if self.record.decision.status == "refused":
            return "refused"
        if self.rejection:
            return "rejected"
        return "awaiting_signoff" if self.missing_roles else "released"


def has_expired(record: Record) -> bool:
    return datetime.now(UTC).date() > record.expires


def of_report(signed: Signed) -> Verification:
    record, notes = signed.record, []
    if record.edition == "dossier":
        notes.append(
            "This is the hospital's dossier, not a release. It permits the use of no file."
        )
    if record.file and has_expired(record):
        notes.append(f"The release expired on {record.expires}. Stop using the file.")
    trial = record.trial or any(signature.trial for signature in signed.signatures)
    return Verification(
        release=record.edition == "shareable",
        status=signed.status,
        run_id=record.run_id,
        hospital=record.hospital,
        policy=record.policy.name,
        purpose=record.terms.purpose,
        recipient=record.terms.recipient,
        selected=record.decision.selected,
        file=record.file,
        files=record.data_files,
        codebook_sha256=record.codebook.sha256 if record.codebook else None,
        expires=record.expires,
        expired=has_expired(record),
        trial=trial,
        signatures=signed.signatures,
        missing_roles=signed.missing_roles,
        warnings=(*notes, *_unproven(signed, trial)),
    )


def of_notice(notice: Notice, examined: Examined) -> Verification:
    trial = notice.trial or any(signature.trial for signature in examined.signatures)
    return Verification(
        release=False,
        status="withdrawn",
        **notice.model_dump(include={"run_id", "hospital", "policy", "purpose", "recipient"}),
        selected=None,
        file=None,
        notice=notice,
        expires=notice.withdrawn.date(),
        expired=True,
        trial=trial,
        signatures=examined.signatures,
        missing_roles=(),
        warnings=tuple(_unproven(examined, trial)),
    )


def _unproven(document: Signed | Examined, trial: bool) -> Iterator[str]:
    if trial:
        yield "These are trial keys. They show how signing works, and vouch for no hospital."
    if local := [s.role for s in document.signatures if not s.time_stamped]:
        yield f"No time stamp ({', '.join(local)}): the time is only the signer's local clock."
    if unchecked := [s for s in document.signatures if not (s.revocation_checked or s.trial)]:
        then = all(signature.revocation_checked_at_signing for signature in unchecked)
        yield (
            "Revocation was not checked against a current list "
            f"({', '.join(signature.role for signature in unchecked)})."
            + (" A list from the time of signing shows none." if then else "")
        )
    for name in dict.fromkeys(name_of(s.server) for s in document.time_stamps if not s.trusted):
        yield f"A time stamp by {name} was not relied on: the trust file does not vouch for it."
    if lapsed := _unrenewed([stamp for stamp in document.time_stamps if stamp.trusted]):
        yield (
            f"The certificate of the time-stamp server {name_of(lapsed.server)} expired on "
            f"{lapsed.server.not_valid_after_utc:%Y-%m-%d}, and no later stamp renewed its proof. "
            "The times hold only if that server's old key is still secret."
        )


def _unrenewed(stamps: list[Stamp]) -> Stamp | None:
    """The first stamp whose server's certificate ran out before the next stamp, or before now."""
    renewals = [*(stamp.time for stamp in stamps[1:]), datetime.now(UTC)]
    pairs = zip(stamps, renewals, strict=False)
    return next((s for s, renewed in pairs if s.server.not_valid_after_utc < renewed), None)
