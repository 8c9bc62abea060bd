"""Checks a release folder, a run's audit folder or a notice of withdrawal, offline.

This is all that `gatekeeper-verify` runs, so it imports nothing heavy or unknown to Windows.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from gatekeeper.core import codebook, withdrawal
from gatekeeper.core.decision import replay
from gatekeeper.core.errors import InputError, Problem, VerificationError
from gatekeeper.core.frozen import Frozen
from gatekeeper.core.record import Record, ReleasedFile
from gatekeeper.signing.certificates import Trust, load_trust, name_of, read
from gatekeeper.signing.examine import ASK_FOR_ORIGINAL, Examined, Signature, examine
from gatekeeper.signing.stamps import Stamp

REPORT = "report.pdf"
RECORD = "record.json"
REJECTED_DOSSIER = "dossier.pdf"
_NEWER = "If a newer gatekeeper wrote it, verify with that version."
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
    notice: withdrawal.Notice | None = None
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
    sealed_sha256: str
    record: Record
    signatures: tuple[Signature, ...]
    time_stamps: tuple[Stamp, ...]
    covered: bool  # it is the attachment of a page that says that it was rejected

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


def verify(folder: Path | str, trust: Path | str, crls: Iterable[Path | str] = ()) -> Verification:
    """`folder` may also be a notice of withdrawal. Raises VerificationError with every problem."""
    path = Path(folder)
    if not (path / REPORT).exists() and (path / "audit" / REPORT).exists():
        raise InputError(
            f"{path} is a whole run's folder.", "Name release/ or audit/ inside it instead."
        )
    trusted = load_trust(Path(trust), map(Path, crls))
    if not path.is_dir():
        if path.name != REPORT and (notice := _check_notice(path, trusted)):
            return notice
        raise InputError(
            f"{path} is not a folder, nor a notice of withdrawal.",
            f"Name the folder that holds {REPORT} and the data file.",
        )
    inside = list(path.iterdir())
    if len(inside) == 1 and (notice := _genuine_notice(inside[0], trusted)):
        return notice
    return _of_report(check_folder(path, trusted))


def check_folder(folder: Path, trust: Trust, *, signoff_due: bool = True) -> Signed:
    """Check the report, and that the folder holds exactly what the report vouches for."""
    if not (folder / REPORT).is_file():
        raise VerificationError(f"{folder} holds no {REPORT}.", ASK_FOR_ORIGINAL)
    pdf = read(folder / REPORT)
    examined = examine(pdf, trust)
    problems = list(examined.problems)
    if covered := REJECTED_DOSSIER in examined.attachments:
        pdf = examined.attachments[REJECTED_DOSSIER]
        examined = examine(pdf, trust)
        problems = list(dict.fromkeys([*problems, *examined.problems]))
    record = _parse(examined.attachments.get(RECORD, b""))
    if record is None:
        raise VerificationError(
            "The record inside the report cannot be read.", _NEWER, more=problems
        )
    signed = Signed(
        pdf, examined.sealed_sha256, record, examined.signatures, examined.time_stamps, covered
    )
    causes = [*_contents(folder, record), *replay(record)]
    if covered and not signed.rejection:
        causes.append("The report says that it was rejected, but no officer has signed that.")
    if record.edition == "shareable":
        if signed.rejection:
            causes.append(f"{signed.rejection.name} rejected this release.")
        if signoff_due:
            problems += (
                Problem(
                    cause=f"The signature of the {role}, which the policy requires, is missing.",
                    fix="The file is not released until that person has approved it.",
                )
                for role in signed.missing_roles
            )
    problems += (Problem(cause=cause, fix=ASK_FOR_ORIGINAL) for cause in causes)
    expected = {REPORT, *([RECORD] if record.edition == "dossier" else digests(record))}
    strays = [path for path in sorted(folder.iterdir()) if path.name not in expected]
    problems += (_stray(path, record, trust) for path in strays)
    VerificationError.raise_if_any(problems)
    return signed


def digests(record: Record) -> dict[str, str]:
    """The SHA-256 of each file that goes out beside the report, by its name."""
    found = {file.name: file.sha256 for file in record.data_files}
    return found | ({codebook.FILE_NAME: record.codebook.sha256} if record.codebook else {})


def _contents(folder: Path, record: Record) -> Iterator[str]:
    if record.edition == "dossier":
        if not (folder / RECORD).is_file():
            yield f"This report is a dossier, which releases nothing, and its {RECORD} is missing."
        elif _parse(read(folder / RECORD)) != record:
            yield f"{RECORD} is not the record that was sealed into the report."
    elif record.file not in record.data_files or record.decision.status == "refused":
        yield "This report releases no file."
    else:
        for name, digest in digests(record).items():
            yield from _differences(folder, name, digest)


def _differences(folder: Path, name: str, digest: str) -> Iterator[str]:
    if Path(name).name != name:
        yield "The report names a file outside its folder."
    elif not (folder / name).is_file():
        yield f"{name} is missing."
    else:
        with (folder / name).open("rb") as stream:
            if hashlib.file_digest(stream, "sha256").hexdigest() != digest:
                yield f"{name} is not the file that was audited: its SHA-256 differs."


def _stray(path: Path, record: Record, trust: Trust) -> Problem:
    found = _genuine_notice(path, trust)
    if found and found.run_id == record.run_id:
        return Problem(
            cause=f"This release was withdrawn on {found.expires}, as {path.name!r} proves.",
            fix="Stop using its files, and delete every copy.",
        )
    return Problem(
        cause=f"The folder holds {path.name!r}, which the report does not vouch for.",
        fix="It is no part of what was approved. Move it out, and verify again.",
    )


def _check_notice(path: Path, trust: Trust) -> Verification | None:
    """None for a file that is no PDF, or a sealed one of another kind."""
    if not path.is_file() or not (path.suffix.lower() == ".pdf" or _starts_as_pdf(path)):
        return None
    examined = examine(read(path), trust)
    VerificationError.raise_if_any(examined.problems)
    if withdrawal.ATTACHMENT not in examined.attachments:
        return None
    try:
        notice = withdrawal.Notice.model_validate_json(examined.attachments[withdrawal.ATTACHMENT])
    except ValidationError:
        raise VerificationError("The notice cannot be read.", _NEWER) from None
    return _of_notice(notice, examined)


def _genuine_notice(path: Path, trust: Trust) -> Verification | None:
    try:
        return _check_notice(path, trust)
    except (VerificationError, InputError, OSError):
        return None


def _starts_as_pdf(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(5) == b"%PDF-"


def _parse(content: bytes) -> Record | None:
    try:
        return Record.model_validate_json(content)
    except ValidationError:
        return None


def has_expired(record: Record) -> bool:
    return datetime.now(UTC).date() > record.expires


def _of_report(signed: Signed) -> Verification:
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


def _of_notice(notice: withdrawal.Notice, examined: Examined) -> Verification:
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
