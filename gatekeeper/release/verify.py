"""Checks a release folder, a run's audit folder or a notice of withdrawal, offline.

This is all that `gatekeeper-verify` runs, so it imports nothing heavy or unknown to Windows.
"""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import ValidationError

from gatekeeper.core import codebook, withdrawal
from gatekeeper.core.decision import replay
from gatekeeper.core.errors import InputError, Problem, VerificationError
from gatekeeper.core.record import Record
from gatekeeper.release.verification import Signed, of_notice, of_report
from gatekeeper.release.verification import Verification as Verification
from gatekeeper.signing.certificates import Trust, load_trust, read
from gatekeeper.signing.examine import ASK_FOR_ORIGINAL, examine

REPORT = "report.pdf"
RECORD = "record.json"
_NEWER = "If a newer gatekeeper wrote it, verify with that version."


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
    return of_report(check_folder(path, trusted))


def check_folder(folder: Path, trust: Trust, *, signoff_due: bool = True) -> Signed:
    """Check the report, and that the folder holds exactly what the report vouches for."""
    if not (folder / REPORT).is_file():
        raise VerificationError(f"{folder} holds no {REPORT}.", ASK_FOR_ORIGINAL)
    pdf = read(folder / REPORT)
    examined = examine(pdf, trust)
    problems = list(examined.problems)
    record = _parse(examined.attachments.get(RECORD, b""))
    if record is None:
        raise VerificationError(
            "The record inside the report cannot be read.", _NEWER, more=problems
        )
    signed = Signed(pdf, record, examined.signatures, examined.time_stamps)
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
    return of_notice(notice, examined)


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
