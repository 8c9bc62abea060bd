"""What earlier runs add up to for each patient of a cohort."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from gatekeeper.core.record import EarlierRelease, History
from gatekeeper.ledger import hashes
from gatekeeper.ledger.entries import Run
from gatekeeper.ledger.members import Members, as_members
from gatekeeper.ledger.recognition import Recogniser
from gatekeeper.ledger.run_folders import file_of
from gatekeeper.ledger.store import Ledger


def history(
    ledger: Ledger, patients: Members | Sequence[str], excluding: str | None = None
) -> History:
    shared = Recogniser(ledger, as_members(patients)).shared()
    return totals((run, held) for run, held in shared if run.run_id != excluding)


def known_sides(
    ledger: Ledger, members: Members, by_key: Callable[[np.ndarray], np.ndarray]
) -> dict[str, bool]:
    """Whether each patient whom an earlier run has split is held out, by patient key."""
    return Recogniser(ledger, members).sides(by_key)


def history_of_run(ledger: Ledger, run: Run) -> History:
    """For a stored run's patients, with that run and all later ones.

    Of patients who were recognised by their rows, the ledger keeps the number alone. They are taken
    to be the same ones in every run, which can only raise the totals.
    """
    own = hashes.stored(ledger, run.facts.cohort)
    shared = []
    for other in ledger.runs().values():
        held = hashes.held_by(ledger, other.facts.cohort, own)
        count = run.shares_with(other)
        if count is not None and count != held.sum():
            held = np.arange(len(own)) < count
        if held.any():
            shared.append((other, held))
    return totals(shared)


def totals(shared: Iterable[tuple[Run, np.ndarray]]) -> History:
    """Totals are kept for each patient, so that renaming or trimming a cohort resets nothing."""
    runs = list(shared)
    released = [(run, held) for run, held in runs if run.counts_as_release]
    return History(
        releases=tuple(_earlier_release(run, int(held.sum())) for run, held in released),
        release_count=int(np.max(sum(held.astype(int) for _, held in released))),
        attempts=int(np.max(sum(held.astype(int) for _, held in runs))),
        # Sequential composition: the ε of releases that share a patient add up.
        epsilon=float(np.max(sum(held * (run.facts.epsilon or 0) for run, held in released))),
    )


def _earlier_release(run: Run, shared_patients: int) -> EarlierRelease:
    file = file_of(run)
    return EarlierRelease(
        run_id=run.run_id,
        date=run.time.date(),
        recipient=run.facts.recipient,
        policy=run.facts.policy,
        shared_patients=shared_patients,
        epsilon=run.facts.epsilon,
        withdrawn=run.status == "withdrawn",
        **(file.model_dump() if file else {}),
    )
