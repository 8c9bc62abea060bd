"""Two ways to say how alike two rows are."""

import numpy as np

from gatekeeper.evaluation.attacks.encoding import FIRST, UNSEEN, EncodedCohort, LevelScale
from gatekeeper.evaluation.attacks.search import Likeness

_SLACK = 3.0  # nats; keeps an exact match on commonplace values from looking striking


def rarity(cohort: EncodedCohort) -> Likeness:
    """By column, the surprise of being this close by chance: -ln P(a real cell is as close)."""
    return Likeness.of([_surprise(s, cohort.shares(j)) for j, s in enumerate(cohort.scales)])


def perfect(cohort: EncodedCohort) -> np.ndarray:
    """By real row, the rarity-weighted score of an exact copy."""
    levels = cohort.rows.levels
    return cohort.cached(rarity).by_column(levels, levels).sum(axis=1)


def lead(cohort: EncodedCohort, match: np.ndarray, rival: np.ndarray) -> np.ndarray:
    """By real row, ln of how many times nearer to a perfect score one match is than its rival.

    Sharing one very rare value gives a high score too, but only a copy leaves little to gain.
    """
    ceiling = cohort.cached(perfect) + _SLACK / cohort.cached(rarity).unit
    return np.log((ceiling - rival) / (ceiling - match))


def gower(cohort: EncodedCohort) -> Likeness:
    """Gower's (1971) similarity: 1 - |x - y| / range for numbers, and 1 for equal labels.

    A gap is a value of its own: like another gap, and unlike anything else.
    """
    return Likeness.of([_similarity(scale) for scale in cohort.scales])


def _surprise(scale: LevelScale, shares: np.ndarray) -> np.ndarray:
    chance = np.ones((scale.size, scale.size))
    np.fill_diagonal(chance, np.where(shares > 0, shares, 1))
    if len(points := scale.points):
        below = np.concatenate([[0], np.cumsum(shares[FIRST:])])
        reach = np.abs(points[:, None] - points) * (1 + 1e-9)
        within = (
            below[np.searchsorted(points, points + reach, side="right")]
            - below[np.searchsorted(points, points - reach, side="left")]
        )
        chance[FIRST:, FIRST:] = np.where(within > 0, np.minimum(within, 1), 1)
    return -np.log(chance)


def _similarity(scale: LevelScale) -> np.ndarray:
    table = np.eye(scale.size)
    table[UNSEEN, UNSEEN] = 0
    if len(points := scale.points) > 1:
        table[FIRST:, FIRST:] = 1 - np.abs(points[:, None] - points) / (points[-1] - points[0])
    return table
