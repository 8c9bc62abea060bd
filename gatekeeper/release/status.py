"""A site at a glance: what waits, what was refused or deferred, what expires, and what is out."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from gatekeeper.core.errors import InputError
from gatekeeper.core.record import Record
from gatekeeper.ledger import queries
from gatekeeper.ledger.entries import Deferral, Run
from gatekeeper.ledger.recording import reasons_of
from gatekeeper.ledger.store import open_ledger
from gatekeeper.release.publish import read_record
from gatekeeper.signing.certificates import name_of
from gatekeeper.site import mail
from gatekeeper.site.folder import Site

_AS_ENTERED = {"folder", "policy", "recipient", "purpose", "basis", "builds_on"}
SOON = timedelta(days=30)
_SOON_FOR_CERTIFICATES = timedelta(days=60)
_SOON_FOR_LISTS = timedelta(days=2)  # a CA issues them weekly or more often


@dataclass(frozen=True)
class RunSummary:
    run_id: str
    time: datetime
    status: str
    folder: str
    policy: str
    recipient: str
    purpose: str
    basis: str
    builds_on: str | None
    expires: date | None  # None for an older entry whose folder has gone
    expired: bool
    missing_roles: tuple[str, ...]
    reasons: tuple[str, ...]  # of a refusal: its obstacles, and the rules that were missed


@dataclass(frozen=True)
class Status:
    """Each list is in the ledger's order, oldest first."""

    waiting: list[RunSummary]
    refused: list[RunSummary]  # by the gate, or rejected by an officer
    deferred: list[tuple[datetime, Deferral]]
    expiring: list[RunSummary]  # waiting or released, and not expired yet
    released: list[RunSummary]
    withdrawn: list[RunSummary]
    cohorts: list[queries.CohortAccount]
    credentials: list[tuple[str, date]]  # certificates and revocation lists that end soon, or have
    unsent_mail: int


def status(site: Site) -> Status:
    """Read the ledger's entries. No list of patients is read, nor any newer run's folder."""
    with open_ledger(site.ledger_path, site.secret) as ledger:
        entered = list(ledger.runs().values())
        deferred, cohorts = queries.deferred(ledger), queries.cohorts(ledger)

    def listed(*states: str) -> list[RunSummary]:
        return list(map(summary, having(entered, *states)))

    return Status(
        waiting=listed("awaiting_signoff"),
        refused=listed("refused", "rejected"),
        deferred=deferred,
        expiring=list(map(summary, expiring(entered))),
        released=listed("released"),
        withdrawn=listed("withdrawn"),
        cohorts=cohorts,
        credentials=list(dict.fromkeys(_ending_credentials(site))),
        unsent_mail=len(mail.unsent(site)),
    )


def having(runs: list[Run], *states: str) -> list[Run]:
    return [run for run in runs if run.status in states]


def expiring(runs: list[Run]) -> list[Run]:
    """Return the waiting and released runs that expire soon, and have not yet."""
    today, standing = datetime.now(UTC).date(), having(runs, "awaiting_signoff", "released")
    soon = today + SOON
    return [run for run in standing if today <= (expiry_of(run) or date.max) <= soon]


def expiry_of(run: Run) -> date | None:
    """None for an older entry whose folder has gone."""
    return run.facts.expires or summary(run).expires


def summary(run: Run) -> RunSummary:
    facts = run.facts
    expires, signoff, reasons = facts.expires, facts.signoff, facts.reasons
    if expires is None and (record := record_of(run)):
        expires, signoff, reasons = record.expires, record.policy.signoff, reasons_of(record)
    waiting = run.status == "awaiting_signoff"
    return RunSummary(
        run_id=run.run_id,
        time=run.time,
        status=run.status,
        **facts.model_dump(include=_AS_ENTERED),
        expires=expires,
        expired=expires is not None and expires < datetime.now(UTC).date(),
        missing_roles=tuple(role for role in signoff if waiting and role not in run.signed),
        reasons=("rejected",) if run.status == "rejected" else reasons,
    )


def record_of(run: Run, folder: Path | None = None) -> Record | None:
    """Return the run's record, unverified, if it lies in `folder`, or where the run was made."""
    with suppress(InputError):
        record = read_record(folder or Path(run.facts.folder))
        if record and record.run_id == run.run_id:
            return record
    return None


def _ending_credentials(site: Site) -> Iterator[tuple[str, date]]:
    now, trust = datetime.now(UTC), site.trust()
    held = [site.certificate(holder) for holder in site.settings.signers]
    for certificate in (*held, *trust.authorities, *site.intermediates()):
        if (end := certificate.not_valid_after_utc) < now + _SOON_FOR_CERTIFICATES:
            yield f"The certificate of {name_of(certificate)}", end.date()
    for revocations in trust.revocations:
        if (due := revocations.next_update_utc) and due < now + _SOON_FOR_LISTS:
            yield f"The revocation list of {revocations.issuer.rfc4514_string()}", due.date()
