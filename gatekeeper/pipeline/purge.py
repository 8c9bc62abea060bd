"""Deleting the patient-level files that a run left behind."""

from pathlib import Path

from gatekeeper.core.errors import InputError
from gatekeeper.execution.workspace import Workspace
from gatekeeper.files import lock
from gatekeeper.release import publish
from gatekeeper.site.folder import open_site


def purge(folder: Path, site_folder: Path) -> int:
    """Remove `work/`, note that in the ledger, and return how many files went."""
    site, work = open_site(site_folder), Workspace.of(folder)
    with lock(folder):
        record = publish.read_record(folder)
        if record is None and not work.folder.exists():
            raise InputError(f"{folder} holds no run.", "Name the folder that was given as --out.")
        files = work.remove()
        details = {"folder": str(folder.absolute()), "files": files}
        publish.note(site, "purge", record.run_id if record else "unfinished", details)
    return files
