"""Which runs used which patients, known to the ledger only by keyed hashes."""

import hashlib
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from gatekeeper.core.record import EarlierRelease, History
from gatekeeper.ledger.entries import Run
from gatekeeper.ledger.store import Ledger, derive_key

# 64 bits a patient: among a million patients, two share a hash with probability n²/2⁶⁵ < 10⁻⁷.
Hashes = NDArray[np.uint64]
_STORED_AS = "<u8"


def hash_patients(secret: bytes, patient_keys: Iterable[str]) -> Hashes:
    """Sorted and distinct, so that they keep nothing of the table's order."""
    keyed = hashlib.blake2b(key=derive_key(secret, "patients"), digest_size=8)

    def digest(patient: str) -> bytes:
        state = keyed.copy()
        state.update(patient.encode())
        return state.digest()

    return np.unique(np.frombuffer(b"".join(map(digest, patient_keys)), _STORED_AS))


def overlaps(ledger: Ledger, patients: Hashes) -> Iterator[tuple[list[Run], NDArray[np.bool_]]]:
    """For each stored cohort that holds any of these patients: its runs, and which it holds."""
    by_cohort: dict[str, list[Run]] = {}
    for run in ledger.runs().values():
        by_cohort.setdefault(run.facts.cohort, []).append(run)
    for digest, runs in by_cohort.items():
        if (shared := held_by(ledger, digest, patients)).any():
            yield runs, shared


def stored(ledger: Ledger, cohort: str) -> Hashes:
    return np.frombuffer(ledger.cohort(cohort), _STORED_AS)


def held_by(ledger: Ledger, cohort: str, patients: Hashes) -> NDArray[np.bool_]:
    held = stored(ledger, cohort)
    if not len(held):
        return np.zeros(len(patients), dtype=bool)
    return held.take(np.searchsorted(held, patients), mode="clip") == patients


def history(ledger: Ledger, patients: Hashes, excluding: str | None = None) -> History:
    """Totals are kept for each patient, so that renaming or trimming a cohort resets nothing."""
    attempts, releases, epsilon = np.zeros((3, len(patients)))
    earlier = []
    for runs, shared in overlaps(ledger, patients):
        others = [run for run in runs if run.run_id != excluding]
        released = [run for run in others if run.counts_as_release]
        attempts[shared] += len(others)
        releases[shared] += len(released)
        # Sequential composition: the ε of releases that share a patient add up.
        epsilon[shared] += sum(run.facts.epsilon or 0 for run in released)
        earlier += [(run, int(shared.sum())) for run in released]
    order = list(ledger.runs())
    return History(
        releases=tuple(
            EarlierRelease(
                run_id=run.run_id,
                date=run.time.date(),
                recipient=run.facts.recipient,
                policy=run.facts.policy,
                shared_patients=count,
                epsilon=run.facts.epsilon,
                withdrawn=run.status == "withdrawn",
            )
            for run, count in sorted(earlier, key=lambda pair: order.index(pair[0].run_id))
        ),
        release_count=int(releases.max(initial=0)),
        attempts=int(attempts.max(initial=0)),
        epsilon=float(epsilon.max(initial=0)),
    )
