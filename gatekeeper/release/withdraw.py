"""Takes a release back, and seals a notice of that for its recipient."""

import os
from contextlib import suppress
from pathlib import Path

from gatekeeper.core.errors import InputError
from gatekeeper.core.request import Language
from gatekeeper.core.withdrawal import Notice
from gatekeeper.files import write_atomically
from gatekeeper.ledger import queries
from gatekeeper.ledger.entries import Run
from gatekeeper.ledger.store import open_ledger
from gatekeeper.release import notices
from gatekeeper.release.publish import read_record
from gatekeeper.site.folder import Site


def withdraw(
    site: Site, run_id: str, reason: str, account: str, notice_file: Path | None = None
) -> Run:
    """The ledger comes first: a key that fails must not keep a release alive.

    A notice can be asked for again, or later, for a release that is already withdrawn.
    """
    if notice_file and (os.path.lexists(notice_file) or not notice_file.parent.is_dir()):
        raise InputError(
            f"The notice cannot be written to {notice_file}.",
            "Name a new file in a folder that exists. Nothing was withdrawn.",
        )
    with open_ledger(site.ledger_path, site.secret) as ledger:
        run = queries.find(ledger, run_id)
        if run.status != "withdrawn" or not notice_file:
            run = queries.withdraw(ledger, run_id, reason, account)
        when = next(e.time for e in ledger.entries if (e.kind, e.run_id) == ("withdrawal", run_id))
    if notice_file:
        notice = Notice(
            run_id=run_id,
            hospital=site.hospital,
            trial=site.trial,
            language=_language(run),
            recipient=run.facts.recipient,
            purpose=run.facts.purpose,
            policy=run.facts.policy,
            decided=run.time.date(),
            withdrawn=when,
            file_sha256=run.facts.file_sha256,
        )
        try:
            write_atomically(notice_file, notices.of_withdrawal(notice, site))
        except InputError as error:
            raise InputError(
                "The withdrawal is recorded, but its notice could not be sealed.",
                "Mend what follows, and run the same command again.",
                more=error.problems,
            ) from None
    return run


def _language(run: Run) -> Language:
    """The report's, where the run's folder is still there."""
    with suppress(InputError):
        record = read_record(Path(run.facts.folder))
        if record and record.run_id == run.run_id:
            return record.language
    return "en"
