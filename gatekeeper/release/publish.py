"""From a finished record to a sealed report, a ledger entry and, if it passed, a release.

The order is what makes a kill harmless. Everything is first built and verified in a staging folder;
then come the site's copy, the ledger entry, `audit/`, and last one rename that makes `release/` or
`pending/` appear. Publishing the same run again repeats only what is missing.
"""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from gatekeeper.core import codebook
from gatekeeper.core.errors import InputError
from gatekeeper.core.record import Record
from gatekeeper.files import rename_durably, write_atomically
from gatekeeper.ledger import recording
from gatekeeper.ledger.members import Members
from gatekeeper.ledger.store import open_ledger
from gatekeeper.release import copies
from gatekeeper.site.folder import Site

if TYPE_CHECKING:
    from gatekeeper.ledger.recognition import Recognition

State = Literal["released", "awaiting_signoff", "refused", "rejected"]
REJECTION = "rejection.json"
_RECORD = "audit/record.json"
_STAGING = "work/publication"


def recognise(site: Site, members: Members) -> "Recognition":
    """Return what the site's ledger knows of these patients."""
    from gatekeeper.ledger.recognition import Recognition  # SciPy loads only where it is needed

    with open_ledger(site.ledger_path, site.secret) as ledger:
        return Recognition(members, ledger)


def note(site: Site, kind: str, run_id: str, details: Mapping[str, object]) -> None:
    with open_ledger(site.ledger_path, site.secret) as ledger:
        ledger.append(kind, run_id, details)


def state(run: Path) -> State | None:
    """How the run in this folder ended. None until its publication is complete."""
    if (run / REJECTION).exists():
        return "rejected"
    if (run / "release").exists():
        return "released"
    if (run / "pending").exists():
        return "awaiting_signoff"
    record = read_record(run)
    return "refused" if record and record.decision.status == "refused" else None


def read_record(run: Path) -> Record | None:
    """The run's record, unverified."""
    try:
        return Record.model_validate_json((run / _RECORD).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError):
        raise InputError(
            f"{run / _RECORD} is no record that this gatekeeper can read.",
            "Restore it, or start a new run in another folder.",
        ) from None


def find_finished(site: Site, inputs_digest: str) -> tuple[str, Path, State] | None:
    """The latest completed run on the same inputs whose dossier is still in its folder.

    Its `release/` may have been sent away since. A withdrawn run counts as released, so that a
    timer does not release the same data anew.
    """
    with open_ledger(site.ledger_path, site.secret) as ledger:
        runs = [run for run in ledger.runs().values() if run.facts.inputs_digest == inputs_digest]
    for run in reversed(runs):
        folder = Path(run.facts.folder)
        record = read_record(folder)
        if record and record.run_id == run.run_id and not (folder / _STAGING / "out").exists():
            return run.run_id, folder, "released" if run.status == "withdrawn" else run.status
    return None


def publish(
    run: Path,
    record: Record,
    file: Path | None,
    site: Site,
    patients: "Recognition",
    inputs_digest: str,
) -> None:
    """`file` is the first data file; the others lie beside it. The caller holds the run's lock."""
    earlier = read_record(run)
    if earlier and earlier.run_id == record.run_id and state(run):
        return
    for name in ("release", "pending"):
        if os.path.lexists(run / name):
            raise InputError(
                f"{run / name} already exists, and is never overwritten.",
                "Name another folder with --out.",
            )
    staging = run / _STAGING
    _stage(staging, record, file, site)

    copy = None
    if record.file and record.basis != "reissue":
        files = {f.name: (staging / "out" / f.name).read_bytes() for f in record.data_files}
        copy = copies.Copy(record, (staging / _RECORD).read_bytes(), files)
    with open_ledger(site.ledger_path, site.secret) as ledger:
        recording.enter(ledger, record, patients, run, inputs_digest, copy.sha256 if copy else None)
        if copy:  # before the entry is committed, so that no entry lacks its copy
            copies.keep(site, copy)

    if earlier and earlier.run_id != record.run_id:
        _keep_earlier_dossier(run, earlier.run_id)
    (run / "audit").mkdir(exist_ok=True)
    for name in ("report.pdf", "record.json"):  # the record last: `state` goes by it
        rename_durably(staging / "audit" / name, run / "audit" / name)
    if record.decision.status == "released":
        open_to_readers(staging / "out", like=run / "audit")
        rename_durably(staging / "out", run / "release")
    elif record.decision.status == "awaiting_signoff":
        rename_durably(staging / "out", run / "pending")
    shutil.rmtree(staging)


def open_to_readers(folder: Path, like: Path) -> None:
    """Give a release the permissions that the account's umask gave an ordinary folder."""
    mode = like.stat().st_mode & 0o755
    for path in folder.iterdir():
        path.chmod(mode & 0o644)
    folder.chmod(mode)


def _stage(staging: Path, record: Record, file: Path | None, site: Site) -> None:
    """Build both folders, and hold them to the test that a recipient will apply."""
    # WeasyPrint and pyHanko load only once there is something to seal.
    from gatekeeper.core.shareable import cut
    from gatekeeper.release.verify import check_folder
    from gatekeeper.report.branding import Branding
    from gatekeeper.report.pdf import render
    from gatekeeper.signing.sign import seal
    from gatekeeper.site.role_keys import open_key

    staging.parent.mkdir(mode=0o700, exist_ok=True)
    staging.mkdir(mode=0o700, exist_ok=True)
    refused = record.decision.status == "refused"
    editions = {"audit": record} if refused else {"audit": record, "out": cut(record)}
    if refused:
        shutil.rmtree(staging / "out", ignore_errors=True)
    for name, edition in editions.items():
        folder = staging / name
        folder.mkdir(mode=0o700, exist_ok=True)
        for leftover in folder.iterdir():
            leftover.unlink()
        pdf = render(edition, Branding(site.logo, site.templates))
        with open_key(site, "seal") as signer:
            sealed = seal(pdf, site, signer, () if refused else record.policy.signoff)
        write_atomically(folder / "report.pdf", sealed)
    write_atomically(staging / "audit/record.json", record.model_dump_json(indent=1).encode())
    if file and not refused:
        for name in (released.name for released in record.data_files):
            write_atomically(staging / "out" / name, file.with_name(name).read_bytes())
        if record.codebook:
            write_atomically(
                staging / "out" / codebook.FILE_NAME, record.codebook.package.as_file()
            )
    for name in editions:
        check_folder(staging / name, site.trust(), signoff_due=False)


def _keep_earlier_dossier(run: Path, run_id: str) -> None:
    """A signed report is evidence, so a new run in the same folder moves it aside."""
    aside = run / "earlier" / run_id
    aside.mkdir(parents=True, exist_ok=True)
    for name in (REJECTION, "audit"):
        if (run / name).exists():
            rename_durably(run / name, aside / name)
