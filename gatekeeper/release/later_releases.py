"""Releases of the same patients that the ledger took in while a run awaited its sign-off.

Each of them was pooled with the waiting file, but under its own policy, which may be looser.
"""

from gatekeeper.core.errors import InputError
from gatekeeper.core.pooling import pooled_auc
from gatekeeper.core.record import History, Record
from gatekeeper.ledger.patients import history_of_run
from gatekeeper.ledger.store import Ledger


def recheck(record: Record, ledger: Ledger) -> None:
    """The file may leave only if its bound, pooled with those releases, still keeps its limit."""
    run = ledger.runs()[record.run_id]
    if run.status != "released" and not _within_limit(record, history_of_run(ledger, run)):
        raise InputError(
            "Since this report was sealed, another file about these patients was approved. "
            "Together they could tell more about who was in the data than the policy "
            f"{record.policy.name} allows.",
            "Reject this run, and start a new one. `gatekeeper ledger list` shows the others.",
        )


def _within_limit(record: Record, now: History) -> bool:
    """`now` includes the run itself. A report of version 1 says that it did not test pooling."""
    assert record.decision.selected
    selected = record.candidate(record.decision.selected)
    known = {record.run_id, *(release.run_id for release in record.history.releases)}
    later = [release.membership_upper for release in now.releases if release.run_id not in known]
    if not later or not selected.rehearsal:
        return True
    bounds = sorted((bound for bound in later if bound is not None), reverse=True)
    signed = next(finding.upper for finding in selected.findings if finding.rule == "membership")
    if signed is None or len(bounds) < len(later):
        return False
    pooled = pooled_auc([signed, *bounds[: now.release_count - 1]])
    return pooled <= record.policy.privacy.membership.limit
