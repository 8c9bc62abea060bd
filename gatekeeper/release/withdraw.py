"""After a release: which files stand on a patient's record, and taking a file back."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gatekeeper.core.errors import InputError
from gatekeeper.core.policy import SignoffRole
from gatekeeper.core.withdrawal import Notice
from gatekeeper.files import write_atomically
from gatekeeper.ledger import queries
from gatekeeper.ledger.entries import Run
from gatekeeper.ledger.store import Ledger, open_ledger
from gatekeeper.release.notices import of_withdrawal
from gatekeeper.release.status import record_of
from gatekeeper.signing.keys import Unlock
from gatekeeper.site.folder import Site
from gatekeeper.site.role_keys import Key, identify, open_key


@dataclass(frozen=True)
class Lookup:
    people: list[list[Run]]  # the runs of each person who had the id
    unknown: list[Run]  # releases for which the ledger has no ids, and which may hold the patient


@dataclass(frozen=True)
class Withdrawal:
    run: Run
    holders: list[Run]  # the withdrawn releases that hold its file's rows, itself included
    stopped: list[Run]  # those that awaited sign-off, and so never left
    earlier: list[Run]  # releases that hold only its first rows, and still stand


def look_up(site: Site, patient_id: str) -> Lookup:
    from gatekeeper.formats.reading.labels import patient_key  # pandas loads only for this

    with open_ledger(site.ledger_path, site.secret) as ledger:
        people = queries.people_with(ledger, patient_key(patient_id))
        found = {run.run_id for runs in people for run in runs}
        others = (run for run in ledger.runs().values() if run.run_id not in found)
        return Lookup(people, [r for r in others if r.counts_as_release and not queries.has_ids(r)])


def officer(
    site: Site, role: SignoffRole, key: Key = None, unlock: Unlock = None
) -> dict[str, str]:
    """Return the officer as the ledger names them, once their key has proven who they are."""
    with open_key(site, role, key, unlock) as signer:
        return identify(site, signer, role)


def withdraw(site: Site, run_id: str, reason: str, by: Mapping[str, str]) -> Withdrawal:
    """Take a file back from all who hold its rows, in one entry each and one transaction.

    `by` is an `officer`, or names an `account`. Withdrawing again changes nothing.
    """
    if not reason.strip():
        raise InputError("A withdrawal needs a reason.", "Give one with --reason.")
    with open_ledger(site.ledger_path, site.secret) as ledger:
        run = queries.find(ledger, run_id)
        if run.status not in ("released", "withdrawn"):
            awaiting = run.status == "awaiting_signoff"
            raise InputError(
                f"The run {run_id} is {run.status.replace('_', ' ')}, so it cannot be withdrawn.",
                "`gatekeeper reject` stops it." if awaiting else "Check the id.",
                code=run.status,
            )
        holders = queries.holders(ledger, run)
        stopped = [holder for holder in holders if holder.status == "awaiting_signoff"]
        for holder in holders:
            if holder.status != "withdrawn":
                kind = "rejection" if holder in stopped else "withdrawal"
                ledger.append(kind, holder.run_id, {**by, "reason": reason.strip(), "of": run_id})
        standing = (other for other in ledger.runs().values() if other.status == "released")
        earlier = [other for other in standing if other.parts[-1] in run.parts]
        return Withdrawal(queries.find(ledger, run_id), _withdrawn(ledger, run), stopped, earlier)


def notices(site: Site, run_id: str) -> list[tuple[Run, bytes]]:
    """Seal a notice for each recipient from whom this run's file was withdrawn."""
    with open_ledger(site.ledger_path, site.secret) as ledger:
        holders = _withdrawn(ledger, queries.find(ledger, run_id))
        times = {entry.run_id: entry.time for entry in ledger.entries if entry.kind == "withdrawal"}
    sealed = []
    for run in holders:
        record = record_of(run)
        notice = Notice(
            **run.facts.model_dump(include={"recipient", "purpose", "policy", "file_sha256"}),
            run_id=run.run_id,
            hospital=site.hospital,
            trial=site.trial,
            language=record.language if record else "en",
            decided=run.time.date(),
            withdrawn=times[run.run_id],
        )
        sealed.append((run, of_withdrawal(notice, site)))
    return sealed


def write_notices(site: Site, run_id: str, file: Path | None = None) -> dict[str, Path]:
    """Write the notices into the site, or this run's to `file` and the others beside it."""
    written = {}
    for run, pdf in notices(site, run_id):
        path = site.folder / "notices" / f"{run.run_id}.pdf"
        if file:
            path = file if run.run_id == run_id else file.with_stem(f"{file.stem}-{run.run_id}")
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, pdf)
        written[run.run_id] = path
    return written


def _withdrawn(ledger: Ledger, run: Run) -> list[Run]:
    return [holder for holder in queries.holders(ledger, run) if holder.status == "withdrawn"]
