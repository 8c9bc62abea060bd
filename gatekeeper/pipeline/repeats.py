"""Whether an earlier run on the same inputs still answers for them."""

from datetime import date

from gatekeeper.core.record import Record
from gatekeeper.execution.options import Options
from gatekeeper.ledger.store import open_ledger
from gatekeeper.site.folder import Site


def ledger_digests(digest: str, options: Options) -> tuple[str, str]:
    """The inputs' digest, and the same with the limits on time and memory."""
    return digest, f"{digest} {options.seconds_allowed():g} s {options.gb_allowed():.1f} GB"


def ledger_digest(record: Record, digest: str, options: Options) -> str:
    """The limits are among a run's inputs only if they may have decided it."""
    plain, with_limits = ledger_digests(digest, options)
    return with_limits if _may_be_for_limits(record) else plain


def still_stands(record: Record, digest: str, site: Site, options: Options) -> bool:
    """A refusal lapses when it expires, a limit changes, or a release no longer counts."""
    if record.inputs != digest:
        return False
    if record.decision.status != "refused":
        return True
    with open_ledger(site.ledger_path, site.secret) as ledger:
        runs = ledger.runs()
    entry = runs.get(record.run_id)
    return (
        date.today() <= record.expires
        and entry is not None
        and entry.facts.inputs_digest == ledger_digest(record, digest, options)
        and all(
            r.run_id in runs and runs[r.run_id].counts_as_release for r in record.history.releases
        )
    )


def _may_be_for_limits(record: Record) -> bool:
    """Some step gave no result: that of a candidate, or the planted leak."""
    unfinished = any(candidate.error for candidate in record.candidates) or (
        bool(record.candidates) and record.control is None
    )
    return record.decision.status == "refused" and unfinished
