"""Deleting the patient-level files that a run left, and those of releases that have ended."""

from pathlib import Path

from gatekeeper.core.errors import InputError
from gatekeeper.execution.workspace import Workspace
from gatekeeper.files import lock
from gatekeeper.ledger.entries import Run
from gatekeeper.ledger.store import open_ledger
from gatekeeper.release import copies, publish
from gatekeeper.release.status import record_of, summary
from gatekeeper.release.verify import digests
from gatekeeper.site.folder import Site

_WAIT_SECONDS = 60


def purge(folder: Path, site: Site) -> int:
    """Remove `work/`, note that in the ledger, and return how many files went."""
    work = Workspace.of(folder)
    with lock(folder):
        record = publish.read_record(folder)
        if record is None and not work.folder.exists():
            raise InputError(f"{folder} holds no run.", "Name the folder that was given as --out.")
        files = work.remove()
        details = {"folder": str(folder.absolute()), "files": files}
        publish.note(site, "purge", record.run_id if record else "unfinished", details)
    return files


def purge_ended(site: Site, only: Path | None = None) -> dict[str, int]:
    """Delete the files of expired and withdrawn releases, and return how many went of each run.

    Reports stay. A run is sought where it was made, unless `only` names one run's folder.
    """
    with open_ledger(site.ledger_path, site.secret) as ledger:
        runs = [run for run in ledger.runs().values() if _has_ended(run)]
    if only:
        record = publish.read_record(only)
        runs = [run for run in runs if record and run.run_id == record.run_id]
    deleted = {}
    for run in runs:
        folder = only or Path(run.facts.folder)
        if files := _clear(run, folder) + copies.discard(site, run.run_id):
            publish.note(site, "purge", run.run_id, {"folder": str(folder), "files": files})
            deleted[run.run_id] = files
    return deleted


def _has_ended(run: Run) -> bool:
    if run.status in ("withdrawn", "rejected"):
        return True
    return run.counts_as_release and summary(run).expired


def _clear(run: Run, folder: Path) -> int:
    """Delete `work/`, and what the record names. Whatever else someone put there stays."""
    record = record_of(run, folder)
    if record is None:
        return 0
    with lock(folder, _WAIT_SECONDS):
        inside = (*folder.glob("release/*"), *folder.glob("pending/*"))
        files = [path for path in inside if path.name in digests(record)]
        for path in files:
            path.unlink()
        return len(files) + Workspace.of(folder).remove()
