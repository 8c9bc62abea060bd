"""Releases of the same patients that the ledger took in while a run awaited its sign-off.

Each of them was judged with the waiting file, but under its own policy, which may be looser.
"""

from gatekeeper.core.errors import InputError
from gatekeeper.core.pooling import bound_so_far, pooled_auc
from gatekeeper.core.record import History, Record
from gatekeeper.ledger.patients import history_of_run
from gatekeeper.ledger.store import Ledger


def recheck(record: Record, ledger: Ledger) -> None:
    """Raise InputError unless the run keeps its own policy's limits with those releases counted.

    The answer holds only until the ledger is closed, so a release is entered before that.
    """
    run, names = ledger.runs()[record.run_id], list(ledger.runs())
    since = names[names.index(record.run_id) + 1 :]
    if run.status != "released" and not _within_limits(record, history_of_run(ledger, run), since):
        raise InputError(
            "Since this report was sealed, another file about these patients was approved. "
            f"Together they could tell more about them than the policy {record.policy.name} "
            "allows.",
            "Reject this run, and start a new one. `gatekeeper ledger list` shows the others.",
            code="later_release",
        )


def _within_limits(record: Record, now: History, since: list[str]) -> bool:
    """Judge the caps and the pooled bound on membership. `now` includes the run itself."""
    assert record.decision.selected
    selected, caps = record.candidate(record.decision.selected), record.policy.caps
    later = [release.membership_upper for release in now.releases if release.run_id in since]
    if not later:
        return True
    if caps.releases and now.release_count > caps.releases and record.basis != "reissue":
        return False
    if caps.epsilon and selected.budget and now.epsilon > caps.epsilon:
        return False
    limit = record.policy.privacy.membership.limit
    if all(release.membership_upper for release in now.releases):
        return bound_so_far(now) <= limit
    # The signed bound stands for the older releases that have none of their own.
    signed = next(finding.upper for finding in selected.findings if finding.rule == "membership")
    return pooled_auc(bound or 1 for bound in (signed, *later)) <= limit
