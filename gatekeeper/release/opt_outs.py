"""The opt-out list once more, at sign-off: patients may have joined it since the run."""

from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.record import Record
from gatekeeper.ledger import queries
from gatekeeper.ledger.store import open_ledger
from gatekeeper.site.folder import Site


def recheck(record: Record, site: Site) -> list[Problem]:
    """Raises InputError unless the list is clear of the run's patients. Returns what to check."""
    if record.request is None or record.request.opt_out is None:
        return []
    from gatekeeper.cohort import optout

    lines = optout.read_opt_outs(record.request) or []
    with open_ledger(site.ledger_path, site.secret) as ledger:
        run = queries.find(ledger, record.run_id)
        found = optout.match(lines, lambda keys: queries.among(ledger, run, keys))
    if found.keys:
        raise InputError(
            f"Since this run, {len(found.keys)} of its patients opted out.",
            "Reject it, and start a new run, which leaves them out.",
        )
    if not found.unmatched:
        return optout.notes(found, record.request.patient_id)
    return [
        Problem(
            cause=f"None of this run's patients matches {optout.named(found.unmatched)} of the "
            f"opt-out list. Patients whom the run itself left out: {record.cohort.opted_out or 0}.",
            fix=f"Check that new lines hold the id as `{record.request.patient_id}` is written.",
        )
    ]
