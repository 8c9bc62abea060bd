"""The site's copy of each approved file and its record, from which later runs reuse it.

The ledger has the record's digest, and the record has the files'. Nothing is read unchecked.
"""

import hashlib
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gatekeeper.core.errors import InputError, VerificationError
from gatekeeper.core.record import Record
from gatekeeper.files import write_atomically
from gatekeeper.ledger.entries import Run
from gatekeeper.ledger.store import open_ledger
from gatekeeper.site.folder import Site

_RECORD = "record.json"


@dataclass(frozen=True, eq=False)
class Copy:
    record: Record
    written: bytes  # the record, as the ledger's digest is of it
    files: dict[str, bytes]

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.written).hexdigest()


def keep(site: Site, copy: Copy) -> None:
    folder = _folder(site, copy.record.run_id)
    folder.parent.mkdir(mode=0o700, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    for name, content in {**copy.files, _RECORD: copy.written}.items():
        path = folder / name
        if not (path.is_file() and path.read_bytes() == content):
            write_atomically(path, content)


def discard(site: Site, run_id: str) -> int:
    """Delete a run's copy, and return how many files it had."""
    folder = _folder(site, run_id)
    files = len(list(folder.glob("*")))
    shutil.rmtree(folder, ignore_errors=True)
    return files


def find(site: Site, run: Run, folders: Sequence[Path] = ()) -> Copy:
    """Return the approved file from the site, from the run's own folder or from these folders."""
    roots = [Path(run.facts.folder), *folders]
    places = [_folder(site, run.run_id)]
    places += (root / name for root in roots for name in ("", "audit", "release", "pending"))
    for place in places:
        if (written := _read(place / _RECORD)) and (record := _trusted(site, run, place, written)):
            files = {f.name: _with_digest(places, f.name, f.sha256) for f in record.data_files}
            if all(files.values()):
                return Copy(record, written, files)
    raise InputError(
        f"The file of the run {run.run_id} is needed, but neither the site nor "
        f"{run.facts.folder} holds an intact copy of it and its dossier.",
        "Name that run's `audit` and `release` folders in `gatekeeper ledger restore`. Or pass "
        "--fresh for a new file, which uses up more of these patients' room.",
    )


def secure(site: Site, run: Run, copy: Copy) -> None:
    """Mend the site's copy, or make the first of a release whose entry has no digest of one."""
    with open_ledger(site.ledger_path, site.secret) as ledger:
        keep(site, copy)
        if ledger.runs()[run.run_id].facts.copy_sha256 is None:
            ledger.append("copy", run.run_id, {"copy_sha256": copy.sha256})


def restore(site: Site, folders: Sequence[Path]) -> Run:
    """Give the site its copy of the release whose dossier and files lie in these folders."""
    with open_ledger(site.ledger_path, site.secret) as ledger:
        runs = ledger.runs()
    records = (_read(folder / name / _RECORD) for folder in folders for name in ("", "audit"))
    named = [run for written in records for run in runs.values() if _names(written, run)]
    if not named or named[0].status != "released" or named[0].facts.basis == "reissue":
        raise InputError(
            "None of these folders holds the dossier of a released run that made its own file.",
            "Name the run's folder, or its `audit` and `release` folders.",
        )
    secure(site, named[0], find(site, named[0], folders))
    return named[0]


def _trusted(site: Site, run: Run, place: Path, written: bytes) -> Record | None:
    """An entry without the record's digest has the seal on its dossier to vouch for it."""
    if run.facts.copy_sha256:
        intact = hashlib.sha256(written).hexdigest() == run.facts.copy_sha256
        return Record.model_validate_json(written) if intact else None
    from gatekeeper.release.verify import check_folder  # pyHanko loads only where it is needed

    try:
        record = check_folder(place, site.trust()).record
    except (VerificationError, InputError):
        return None
    sealed = record.run_id, record.file and record.file.sha256
    return record if sealed == (run.run_id, run.facts.file_sha256) else None


def _names(written: bytes, run: Run) -> bool:
    return f'\n "run_id": "{run.run_id}"'.encode() in written


def _with_digest(places: Iterable[Path], name: str, sha256: str) -> bytes:
    contents = (_read(place / name) for place in places)
    return next((found for found in contents if hashlib.sha256(found).hexdigest() == sha256), b"")


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _folder(site: Site, run_id: str) -> Path:
    return site.folder / "files" / run_id
