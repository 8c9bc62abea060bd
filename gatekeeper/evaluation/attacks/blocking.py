"""Finding the likely near copies in a table too large to compare every pair of rows.

By sorted neighbourhoods (Hernández and Stolfo 1995): rows are sorted on a random order of their
coarsened columns, many times over, and compared with the rows that land beside them. Every real
and every synthetic row takes part. The result only says whom the exact search should look at.
"""

from collections.abc import Iterator

import numpy as np

from gatekeeper.evaluation.attacks.chance import DEEPEST_NEAR
from gatekeeper.evaluation.attacks.likeness import rarity
from gatekeeper.evaluation.encoding import EncodedCohort

_PASSES = 16
_SUSPECTS = 2 * DEEPEST_NEAR
_BINS = 4
_KEY_BITS = 62


def suspects(cohort: EncodedCohort, synthetic: np.ndarray) -> np.ndarray:
    """The real rows with the closest synthetic match, for their distance from other patients."""
    best = np.zeros(len(cohort.rows), np.int32)
    for partners in _partners(cohort, synthetic, (-1, 0)):
        best = np.maximum(best, _likeness(cohort, synthetic[partners]))
    return _largest(cohort.cached(rarity).lead(best, cohort.cached(_two_nearest)[0]))


def natural_suspects(cohort: EncodedCohort) -> np.ndarray:
    """The real rows with the closest real match, by the same measure."""
    return _largest(cohort.cached(rarity).lead(*cohort.cached(_two_nearest)))


def _two_nearest(cohort: EncodedCohort) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.zeros((2, len(cohort.rows)), np.int32)
    leader = np.full(len(cohort.rows), -1)
    for partners in _partners(cohort, cohort.rows.levels, (-2, -1, 0, 1, 2)):
        other = cohort.patients[partners]
        score = _likeness(cohort, cohort.rows.levels[partners]) * (other != cohort.patients)
        second = np.where(other == leader, second, np.maximum(second, np.minimum(first, score)))
        leader = np.where(score > first, other, leader)
        first = np.maximum(first, score)
    return first, second


def _partners(
    cohort: EncodedCohort, rows: np.ndarray, offsets: tuple[int, ...]
) -> Iterator[np.ndarray]:
    """For each pass and offset, the one of `rows` that sorts there from each real row."""
    rng = np.random.default_rng(cohort.seed)
    for _ in range(_PASSES):
        real_keys, keys = np.zeros(len(cohort.rows), np.int64), np.zeros(len(rows), np.int64)
        space = 2**_KEY_BITS
        for j in rng.permutation(len(cohort.scales)):
            bins = _bins(cohort, j, rng)
            size = int(bins.max()) + 1
            if size <= space:
                space //= size
                real_keys = real_keys * size + bins[cohort.rows.levels[:, j]]
                keys = keys * size + bins[rows[:, j]]
        order = np.argsort(keys)
        places = np.searchsorted(keys[order], real_keys)
        for offset in offsets:
            yield order[np.clip(places + offset, 0, len(rows) - 1)]


def _bins(cohort: EncodedCohort, position: int, rng: np.random.Generator) -> np.ndarray:
    """Labels as they are; numbers in a few bins, whose edges move from pass to pass."""
    # A narrow table needs finer bins to tell its rows apart.
    count = max(_BINS, len(cohort.rows) ** (1 / len(cohort.scales)))
    bins = cohort.bands(position, count, rng.random())
    used = np.unique(bins[cohort.shares[position] > 0])
    return np.searchsorted(used, bins).clip(max=len(used) - 1)


def _likeness(cohort: EncodedCohort, partners: np.ndarray) -> np.ndarray:
    return cohort.cached(rarity).likeness.paired(cohort.rows.levels, partners)


def _largest(leads: np.ndarray) -> np.ndarray:
    return np.sort(np.argsort(-leads, kind="stable")[:_SUSPECTS])
