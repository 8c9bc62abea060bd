"""The account by patient: what the runs that read a patient's record add up to."""

from collections.abc import Collection, Iterable, Mapping

from gatekeeper.core.record import EarlierRelease, History
from gatekeeper.ledger import hashes
from gatekeeper.ledger.entries import Run
from gatekeeper.ledger.run_folders import file_of
from gatekeeper.ledger.store import Ledger


def history_of_run(ledger: Ledger, run: Run) -> History:
    """Return the account of the patients behind a stored run's file, with it and all later runs."""
    runs, parts = ledger.runs(), set(run.parts)
    groups = [group for other in runs.values() for group in other.groups if parts & set(group)]
    readers = {reader for group in groups for reader in group}
    shared = {name: run.shares_with(runs[name]) or runs[name].patients_read for name in readers}
    if run.facts.marks is None:  # the first entries noted no overlap
        own = hashes.stored(ledger, run.facts.cohort)
        first = (other for other in runs.values() if other.facts.marks is None)
        found = {r.run_id: int(hashes.held_by(ledger, r.facts.cohort, own).sum()) for r in first}
        groups = [(*group, *(name for name in found if found[name])) for group in groups]
        shared |= found
    return totals(runs, groups, shared)


def totals(
    runs: Mapping[str, Run],
    groups: Iterable[Collection[str]],
    shared: Mapping[str, int],
    unknown: int = 0,
) -> History:
    """Each total is the largest over the groups, so trimming or growing a cohort resets nothing."""
    distinct = {frozenset(group) for group in groups}
    readers = frozenset().union(*distinct)
    released = [run for run in runs.values() if run.run_id in readers and run.counts_as_release]
    places = {tuple(i for i, run in enumerate(released) if run.run_id in g) for g in distinct}
    by_group = [[released[place].facts for place in group] for group in places]
    return History(
        releases=tuple(_earlier_release(run, shared[run.run_id]) for run in released),
        groups=tuple(sorted(filter(None, places))),
        release_count=max((sum(f.basis != "reissue" for f in g) for g in by_group), default=0),
        attempts=max(map(len, distinct), default=0),
        # Sequential composition: the ε of releases that share a patient add up.
        epsilon=max((sum(f.epsilon or 0 for f in group) for group in by_group), default=0),
        unknown=unknown,
    )


def _earlier_release(run: Run, shared_patients: int) -> EarlierRelease:
    file = file_of(run)
    return EarlierRelease(
        run_id=run.run_id,
        date=run.time.date(),
        recipient=run.facts.recipient,
        policy=run.facts.policy,
        shared_patients=min(shared_patients, run.patients_read),
        epsilon=run.facts.epsilon,
        withdrawn=run.status == "withdrawn",
        basis=run.facts.basis,
        **(file.model_dump() if file else {}),
    )
