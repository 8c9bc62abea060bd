"""Checks a release folder, or a run's audit folder, offline. Nothing heavy is imported here."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from gatekeeper.core.decision import replay
from gatekeeper.core.errors import InputError, Problem, VerificationError
from gatekeeper.core.frozen import Frozen
from gatekeeper.core.record import Record, ReleasedFile
from gatekeeper.files import sha256_of
from gatekeeper.signing.certificates import Trust, load_trust, read
from gatekeeper.signing.examine import ASK_FOR_ORIGINAL, Signature, examine

REPORT = "report.pdf"
RECORD = "record.json"


class Verification(Frozen):
    release: bool  # False for a run's audit folder
    status: Literal["released", "awaiting_signoff", "refused", "rejected"]
    run_id: str
    hospital: str
    policy: str
    purpose: str
    recipient: str
    selected: str | None
    file: ReleasedFile | None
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

    @property
    def missing_roles(self) -> tuple[str, ...]:
        if self.record.decision.status == "refused":
            return ()
        approved = {signature.role for signature in self.signatures if not signature.rejects}
        return tuple(role for role in self.record.policy.signoff if role not in approved)

    @property
    def rejection(self) -> Signature | None:
        return next((signature for signature in self.signatures if signature.rejects), None)


def verify(folder: Path | str, trust: Path | str, crls: Iterable[Path | str] = ()) -> Verification:
    """Raises VerificationError with every problem found."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(
            f"{folder} is not a folder.", f"Name the folder that holds {REPORT} and the data file."
        )
    if not (folder / REPORT).exists() and (folder / "audit" / REPORT).exists():
        raise InputError(
            f"{folder} is a whole run's folder.", "Name release/ or audit/ inside it instead."
        )
    signed = check_folder(folder, load_trust(Path(trust), map(Path, crls)))
    record = signed.record
    status: Literal["released", "awaiting_signoff", "refused", "rejected"] = "released"
    if record.decision.status == "refused":
        status = "refused"
    elif signed.rejection:
        status = "rejected"
    elif signed.missing_roles:
        status = "awaiting_signoff"
    trial = record.trial or any(signature.trial for signature in signed.signatures)
    return Verification(
        release=record.edition == "shareable",
        status=status,
        run_id=record.run_id,
        hospital=record.hospital,
        policy=record.policy.name,
        purpose=record.terms.purpose,
        recipient=record.terms.recipient,
        selected=record.decision.selected,
        file=record.file,
        expires=record.expires,
        expired=has_expired(record),
        trial=trial,
        signatures=signed.signatures,
        missing_roles=signed.missing_roles,
        warnings=tuple(_warnings(signed, trial)),
    )


def check_folder(folder: Path, trust: Trust, *, signoff_due: bool = True) -> Signed:
    """Check the report, and that the folder holds exactly what the report vouches for."""
    if not (folder / REPORT).is_file():
        raise VerificationError(f"{folder} holds no {REPORT}.", ASK_FOR_ORIGINAL)
    pdf = read(folder / REPORT)
    examined = examine(pdf, trust)
    problems = list(examined.problems)
    record = _parse(examined.record)
    if record is None:
        raise VerificationError(
            "The record inside the report cannot be read.",
            "If a newer gatekeeper wrote it, verify with that version.",
            more=problems,
        )
    signed = Signed(pdf, record, examined.signatures)
    causes = [*_contents(folder, record), *replay(record)]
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
    expected = {REPORT, RECORD if record.edition == "dossier" else record.file and record.file.name}
    problems += (
        Problem(
            cause=f"The folder holds {path.name!r}, which the report does not vouch for.",
            fix="It is no part of what was approved. Move it out, and verify again.",
        )
        for path in sorted(folder.iterdir())
        if path.name not in expected
    )
    VerificationError.raise_if_any(problems)
    return signed


def has_expired(record: Record) -> bool:
    return datetime.now(UTC).date() > record.expires


def _contents(folder: Path, record: Record) -> Iterator[str]:
    if record.edition == "dossier":
        if not (folder / RECORD).is_file():
            yield f"This report is a dossier, which releases nothing, and its {RECORD} is missing."
        elif _parse(read(folder / RECORD)) != record:
            yield f"{RECORD} is not the record that was sealed into the report."
    elif record.file is None or record.decision.status == "refused":
        yield "This report releases no file."
    elif Path(record.file.name).name != record.file.name:
        yield "The report names a file outside its folder."
    elif not (folder / record.file.name).is_file():
        yield f"{record.file.name} is missing."
    elif sha256_of(folder / record.file.name) != record.file.sha256:
        yield f"{record.file.name} is not the file that was audited: its SHA-256 differs."


def _parse(content: bytes) -> Record | None:
    try:
        return Record.model_validate_json(content)
    except ValidationError:
        return None


def _warnings(signed: Signed, trial: bool) -> Iterator[str]:
    record = signed.record
    if record.edition == "dossier":
        yield "This is the hospital's dossier, not a release. It permits the use of no file."
    if record.file and has_expired(record):
        yield f"The release expired on {record.expires}. Stop using the file."
    if trial:
        yield "These are trial keys. They show how signing works, and vouch for no hospital."
    if local := [s.role for s in signed.signatures if not s.time_stamped]:
        yield f"No time stamp ({', '.join(local)}): the time is only the signer's local clock."
    if unchecked := [s.role for s in signed.signatures if not (s.revocation_checked or s.trial)]:
        yield f"Revocation was not checked against a current list ({', '.join(unchecked)})."
