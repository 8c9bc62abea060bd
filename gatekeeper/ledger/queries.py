"""The questions that an officer or IT asks of the ledger."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import compress

import numpy as np

from gatekeeper.core import pooling
from gatekeeper.core.errors import InputError
from gatekeeper.ledger import hashes
from gatekeeper.ledger.entries import Deferral, Run
from gatekeeper.ledger.hashes import NOBODY
from gatekeeper.ledger.patients import totals
from gatekeeper.ledger.store import Ledger


@dataclass(frozen=True)
class CohortAccount:
    """Releases that overlap, and the account of their worst-off patients under the last policy."""

    runs: tuple[str, ...]  # those that read the patients, oldest first
    patients: int  # of the last one
    policy: str
    files: int
    cap: int | None
    epsilon: float
    bound: float | None  # on membership; None where an older entry has none
    limit: float | None

    @property
    def headroom(self) -> float | None:
        """The highest membership AUC that one more new file may have. 0.5 is none."""
        if self.cap is not None and self.files >= self.cap:
            return 0.5
        return self.bound and self.limit and pooling.headroom(self.limit, [self.bound])


def find(ledger: Ledger, run_id: str) -> Run:
    run = ledger.runs().get(run_id)
    if run is None:
        raise InputError(
            f"The ledger has no run {run_id}.", "`gatekeeper ledger list` shows the ids."
        )
    return run


def holders(ledger: Ledger, run: Run) -> list[Run]:
    """Return the releases, made or awaited, whose file holds all the rows of this run's file."""
    made_by = run.parts[-1]
    return [r for r in ledger.runs().values() if r.counts_as_release and made_by in r.parts]


def deferred(ledger: Ledger) -> list[tuple[datetime, Deferral]]:
    """Return each recipient's last deferral for a file, unless a run has answered it since."""
    waiting: dict[tuple[str, ...], tuple[datetime, Deferral]] = {}
    for entry in ledger.entries:
        if entry.kind == "deferral":
            found = Deferral.model_validate(entry.details)
            waiting[found.recipient, found.purpose, found.builds_on] = entry.time, found
        elif entry.kind == "run" and waiting:
            facts = ledger.runs()[entry.run_id].facts
            for earlier in (*facts.shared, facts.builds_on or ""):
                waiting.pop((facts.recipient, facts.purpose, earlier), None)
    return list(waiting.values())


def cohorts(ledger: Ledger) -> list[CohortAccount]:
    """Return an account for each set of overlapping releases. It reads no list of patients."""
    runs = ledger.runs()
    released = {name for name, run in runs.items() if run.counts_as_release}
    cohort_of: dict[str, frozenset[str]] = {}
    for run in (run for name, run in runs.items() if name in released):
        names = frozenset(name for group in run.groups for name in group if name in released)
        joined = names.union(*{cohort_of[name] for name in names if name in cohort_of})
        cohort_of |= dict.fromkeys(joined, joined)
    cohorts: dict[frozenset[str], dict[str, Run]] = {}
    for name in filter(cohort_of.get, runs):
        cohorts.setdefault(cohort_of[name], {})[name] = runs[name]
    return list(map(_account, cohorts.values()))


def _account(runs: dict[str, Run]) -> CohortAccount:
    last, groups = [*runs.values()][-1].facts, (g for run in runs.values() for g in run.groups)
    history = totals(runs, groups, dict.fromkeys(runs, 0))
    known = all(release.membership_upper for release in history.releases)
    return CohortAccount(
        runs=tuple(runs),
        patients=last.patients,
        policy=last.policy,
        files=history.release_count,
        cap=last.release_cap,
        epsilon=history.epsilon,
        bound=pooling.bound_so_far(history) if known else None,
        limit=last.membership_limit,
    )


def people_with(ledger: Ledger, patient_key: str) -> list[list[Run]]:
    """Return the runs behind whose file this id stands: one list for each person who had it.

    A person is followed through new pseudonyms. An older entry without ids is included if it
    shares patients with one of their runs, since it may hold this one.
    """
    from gatekeeper.ledger.recognition import persons_of  # SciPy loads only where it is needed

    runs = ledger.runs()
    found: dict[int, set[str]] = {}
    for run, place in _listing(ledger, hashes.hash_each(ledger.secret, [patient_key])):
        found.setdefault(int(persons_of(ledger, run)[0][place]), set()).add(run.run_id)
    for run in runs.values() if found else ():
        persons, groups = persons_of(ledger, run)
        for place in np.flatnonzero(np.isin(persons, np.array(list(found), np.uint64))):
            readers = run.facts.groups[groups[place]] if run.facts.groups else ()
            found[int(persons[place])] |= {run.run_id, *readers}
    people: list[set[str]] = []
    older = [run for run in runs.values() if not run.facts.groups]
    for own in found.values():
        same = [
            other
            for other in people
            for run in older
            if run.run_id in own and any(run.shares_with(runs[name]) != 0 for name in other)
        ]
        people = [*(other for other in people if other not in same), own.union(*same)]
    for own in people:
        unnamed = (run for run in older if not has_ids(run))
        own |= {run.run_id for run in unnamed if any(run.shares_with(runs[name]) for name in own)}
    return [[r for r in runs.values() if own & {r.run_id, *r.parts}] for own in people]


def has_ids(run: Run) -> bool:
    """Whether a patient's id can find this run. The first entries do not say."""
    marks = run.facts.marks
    return not marks or bool(marks.id_column or (marks.snapshot and marks.snapshot.identifiers))


def _listing(ledger: Ledger, hashed: hashes.Hashes) -> Iterator[tuple[Run, int]]:
    """Yield the runs that have this one hash in any id column, with the patient's place."""
    from gatekeeper.ledger.snapshot import stored_arrays

    for run in ledger.runs().values():
        (place,) = hashes.places_in(hashes.stored(ledger, run.facts.cohort), hashed)
        if place != NOBODY:
            yield run, place
        marks = run.facts.marks
        for digest in marks.snapshot.identifiers.values() if marks and marks.snapshot else ():
            listed, patients = stored_arrays(ledger, digest)
            (place,) = hashes.places_in(listed, hashed)
            if place != NOBODY:
                yield run, patients[place]


def among(ledger: Ledger, run: Run, patient_keys: Collection[str]) -> list[str]:
    """Return those of the keys whose patients stand behind the run's file."""
    hashed = hashes.hash_each(ledger.secret, patient_keys)
    lists = {run.facts.cohort, *(ledger.runs()[part].facts.cohort for part in run.parts)}
    held = np.any([hashes.held_by(ledger, listed, hashed) for listed in lists], axis=0)
    return list(compress(patient_keys, held))
