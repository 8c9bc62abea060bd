"""Exact, near and jittered copies of single rows, and how few of them would have been found."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gatekeeper.core.measurement import DetectionLimit, Finding
from gatekeeper.evaluation.attacks import attack_targets, matching
from gatekeeper.evaluation.attacks.blocking import natural_suspects
from gatekeeper.evaluation.attacks.chance import (
    DEEPEST_NEAR,
    DEPTHS,
    ExactMatches,
    Ranking,
    Test,
    judged,
)
from gatekeeper.evaluation.attacks.likeness import Rarity, rarity
from gatekeeper.evaluation.attacks.search import nearest
from gatekeeper.evaluation.attacks.views import View, distinct
from gatekeeper.evaluation.encoding import EncodedCohort

JITTER = 0.05  # of a standard deviation, wherever jittered copies are planted
# Numbers count as equal within these shares of the column's spread, and of their own size.
_TOLERANCES = ((0.1, 0), (0.2, 0.1))
_CLEARLY = 0.25  # a lead
_NEIGHBOURS = 8
_FEWEST_SAMPLED, _CELLS_A_SEARCH = 4_000, 4e9
_TRIALS, _MISSES = 20, 1  # so that the stated 9 of 10 is no lucky count
_COUNTS = (
    1,
    2,
    3,
    5,
    *(step * 10**power for power in range(6) for step in (10, 15, 20, 30, 50, 70)),
)


def copies(view: View, *, thorough: bool = True) -> Finding:
    """Return the share of the members who are copied, beyond what chance explains."""
    exact, near, rates = view.cached(_plain_tests)
    tests: list[Test] = [exact, near, rates, *(view.cached(_tolerant_tests) if thorough else ())]
    if sample := _sample_if_overflowing(view, near):
        tests.append(sample)
    found, leads, member = judged(tests), view.cached(_leads), exact.member
    rows = np.flatnonzero(~np.isnan(leads))
    rows = rows[np.argsort(-leads[rows], kind="stable")]
    flagged = min(int(np.ceil((found.lower or 0) * exact.members)), len(rows) // 2)
    parts = {
        "exact_members": (exact.synthetic[member] > 0).sum(),
        "exact_holdout": (exact.synthetic[~member] > 0).sum(),
        "exact_expected": (exact.natural[member] > 0).sum() * exact.exposure,
        "beyond_any_natural_match": near.blatant(),
    }
    return found.model_copy(
        update={
            "drivers": matching.drivers(view, rows[:flagged], rows[flagged:]) if flagged else (),
            "parts": {name: float(part) for name, part in parts.items()},
        }
    )


def detection_limit(view: View) -> DetectionLimit:
    """Return how few members' copies, in place of as many rows of the file, would be found.

    A copy's score against its own source needs no search, so the tests are simply taken again.
    """
    cohort = view.cohort
    tests: list[Test] = [*view.cached(_plain_tests), *view.cached(_tolerant_tests)]
    members = np.flatnonzero(cohort.member)
    unusual = cohort.cached(attack_targets.outliers)
    rare = cohort.patients[unusual.rows[unusual.starts]][unusual.member]
    verbatim = _scores_of_copies(cohort, cohort.rows.levels, equal=True)
    jittered = _scores_of_copies(cohort, cohort.cached(_jittered), equal=False)
    return DetectionLimit(
        exact=_fewest_found(tests, verbatim, members, cohort.seed),
        jittered=_fewest_found(tests, jittered, members, cohort.seed),
        unusual=_fewest_found(tests, verbatim, rare, cohort.seed),
    )


def singled_out_despite_jitter(cohort: EncodedCohort) -> float:
    """Return the share of rows whose jittered copy is clearly nearer than any other patient."""
    shares = []
    for each in cohort.cached(_tolerant):
        rows = slice(len(each.neighbours))
        own = each.rarity.likeness.paired(cohort.rows.levels[rows], cohort.cached(_jittered)[rows])
        shares.append((each.rarity.lead(own, each.neighbours[:, 0]) > _CLEARLY).mean())
    return float(max(shares))


def has_twin(cohort: EncodedCohort) -> np.ndarray:
    """Return, by row, whether another patient has the very same one."""
    holders = pd.Series(cohort.patients).groupby(cohort.cached(_prints)).transform("nunique")
    return holders.to_numpy() > 1


def _plain_tests(view: View) -> tuple[Ranking, Ranking, ExactMatches]:
    """Exact matches ranked by how rare the row is, near ones by their lead, and the exact rates."""
    cohort, leads = view.cohort, view.cached(_leads)
    member, exposure, rare = cohort.member, _exposure(view, leads), cohort.cached(rarity).perfect
    matched = np.isin(cohort.cached(_prints), view.synthetic.fingerprints())
    twinned, first = cohort.cached(has_twin), cohort.first_rows
    exact = (_by_patient(cohort, rare * hit) for hit in (matched, twinned))
    places = np.argsort(np.argsort(-rare[first], kind="stable")) / len(first)
    size = len(view.synthetic) / len(cohort.rows)
    return (
        Ranking(next(exact), next(exact), member, exposure, one_is_enough=False),
        Ranking(_by_patient(cohort, leads), cohort.cached(_natural_leads), member, exposure),
        ExactMatches(matched[first], twinned[first], member, places, size),
    )


def _exposure(view: View, leads: np.ndarray) -> float:
    """How many synthetic matches to expect for each natural one: the ratio of the tables' sizes.

    Both are counted in distinct rows, of which a coarse table has few.

    Padding a file with noise must not excuse its copies. So rows beyond the cohort's own number
    count only as far as they are the nearest match of real patients.
    """
    by_size = len(view.cached(distinct)) / len(pd.unique(view.cohort.cached(_prints)))
    by_matches = (leads >= 0).sum() / max((leads < 0).sum(), 1)
    return float(min(by_size, max(by_matches, 1)))


def _leads(view: View) -> np.ndarray:
    """By row, the best synthetic match's lead over the nearest other patient. NaN if unscanned."""
    cohort = view.cohort
    if matching.is_exhaustive(cohort):
        first, _ = cohort.cached(_all_nearest)
    else:
        first, _ = _two_nearest(cohort, view.cached(matching.scanned))
    return cohort.cached(rarity).lead(view.cached(matching.matches).best, first)


def _natural_leads(cohort: EncodedCohort) -> np.ndarray:
    """By patient, the nearest other patient's lead over the next."""
    if matching.is_exhaustive(cohort):
        first, second = cohort.cached(_all_nearest)
    else:
        first, second = _two_nearest(cohort, natural_suspects(cohort))
    return _by_patient(cohort, cohort.cached(rarity).lead(first, second))


def _sample_if_overflowing(view: View, near: Ranking) -> Ranking | None:
    """A large cohort can have more copies than its search follows up. A sample then counts them."""
    cohort = view.cohort
    if matching.is_exhaustive(cohort) or near.surplus()[0] * near.members <= DEEPEST_NEAR:
        return None
    return _test_on_sample(view, _with_neighbours(cohort, cohort.cached(rarity)))


@dataclass(frozen=True, eq=False)
class _Neighbourhoods:
    """The scores of the nearest other patients' rows, for the first of the shuffled patients."""

    rarity: Rarity
    neighbours: np.ndarray


def _tolerant(cohort: EncodedCohort) -> tuple[_Neighbourhoods, ...]:
    return tuple(_with_neighbours(cohort, rarity(cohort, *within)) for within in _TOLERANCES)


def _tolerant_tests(view: View) -> tuple[Ranking, ...]:
    """Matches to within a tolerance, against the density of patients around.

    Relatives share a rare number exactly, such as a sampling weight, and then outscore a jittered
    copy. So here exactness earns nothing, and a relative does not take a copy's lead away.
    """
    return tuple(_test_on_sample(view, each) for each in view.cohort.cached(_tolerant))


def _with_neighbours(cohort: EncodedCohort, by: Rarity) -> _Neighbourhoods:
    levels, owners = cohort.rows.levels, cohort.patients
    rows = slice(max(_FEWEST_SAMPLED, int(_CELLS_A_SEARCH / levels.size)))
    found = nearest(by.likeness, levels[rows], levels, _NEIGHBOURS, (owners[rows], owners))
    return _Neighbourhoods(by, found.scores)


def _test_on_sample(view: View, real: _Neighbourhoods) -> Ranking:
    cohort, by, around = view.cohort, real.rarity, real.neighbours
    levels = cohort.rows.levels[: len(around)]
    best = nearest(by.likeness, levels, view.cached(distinct).levels, 1).scores[:, 0]
    synthetic = _by_patient(cohort, by.lead(best, around[:, -2]))
    natural = _by_patient(cohort, by.lead(around[:, 0], around[:, -1]))
    member, exposure = cohort.member[: len(natural)], _exposure(view, view.cached(_leads))
    # Families match in clusters, so only the deeper looks count. Those can afford lower factors.
    factors = {"times_natural": 1.5, "times_holdout": 2}
    return Ranking(synthetic, natural, member, exposure, DEPTHS[4:], False, **factors)


def _scores_of_copies(cohort: EncodedCohort, made: np.ndarray, *, equal: bool) -> list[np.ndarray]:
    """For each test and by patient, the score that they would get from these copies of the rows."""
    levels, plain = cohort.rows.levels, cohort.cached(rarity)
    near = np.zeros(len(levels))  # the search of a large cohort cannot be sure to find it
    if matching.is_exhaustive(cohort):
        near = plain.lead(plain.likeness.paired(levels, made), cohort.cached(_all_nearest)[0])
    by_row = [plain.perfect * equal, near, np.full(len(levels), equal)]
    for each in cohort.cached(_tolerant):
        rows = slice(len(each.neighbours))
        own = each.rarity.likeness.paired(levels[rows], made[rows])
        by_row.append(each.rarity.lead(own, each.neighbours[:, -2]))
    return [_by_patient(cohort, scores) for scores in by_row]


def _fewest_found(
    tests: Sequence[Test],
    if_copied: list[np.ndarray],
    among: np.ndarray,
    seed: int,
) -> int | None:
    def is_found(chosen: np.ndarray) -> bool:
        for test, scores in zip(tests, if_copied, strict=True):
            sampled, synthetic = chosen[chosen < len(scores)], test.synthetic.copy()
            synthetic[sampled] = np.maximum(synthetic[sampled], scores[sampled])
            if replace(test, synthetic=synthetic).proven():
                return True
        return False

    def is_enough(count: int) -> bool:
        rng, missed = np.random.default_rng([seed, count]), 0
        for _ in range(_TRIALS):
            missed += not is_found(rng.choice(among, count, replace=False))
            if missed > _MISSES:
                return False
        return True

    counts = [count for count in _COUNTS if count <= len(among)]
    return [*counts, None][bisect_left(counts, True, key=is_enough)]


def _jittered(cohort: EncodedCohort) -> np.ndarray:
    rng, levels = np.random.default_rng([cohort.seed, 2]), cohort.rows.levels.copy()
    for j, scale in enumerate(cohort.scales):
        if len(scale.points):
            values = cohort.rows.values[:, j]
            levels[:, j] = scale.levels(rng.normal(values, JITTER * np.nanstd(values)))
    return levels


def _prints(cohort: EncodedCohort) -> np.ndarray:
    return cohort.rows.fingerprints()


def _all_nearest(cohort: EncodedCohort) -> tuple[np.ndarray, np.ndarray]:
    return _two_nearest(cohort, np.arange(len(cohort.rows)))


def _two_nearest(cohort: EncodedCohort, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By row, the scores of the two nearest other patients. NaN outside `rows`."""
    levels, owners = cohort.rows.levels, cohort.patients
    k = int(min(np.bincount(owners).max() + 1, _NEIGHBOURS))
    found = nearest(cohort.cached(rarity).likeness, levels[rows], levels, k, (owners[rows], owners))
    another = owners[found.rows] != owners[found.rows[:, :1]]
    another[:, -1] = True
    first, second = np.full((2, len(levels)), np.nan)
    first[rows] = found.scores[:, 0]
    second[rows] = found.scores[np.arange(len(rows)), another.argmax(axis=1)]
    return first, second


def _by_patient(cohort: EncodedCohort, by_row: np.ndarray) -> np.ndarray:
    """Each patient's largest score, and at least 0. Fewer scores are those of the first rows."""
    starts = cohort.first_rows[cohort.first_rows < len(by_row)]
    return np.maximum.reduceat(np.fmax(by_row, 0, dtype=float), starts)
