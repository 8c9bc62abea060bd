"""How rare a row is, and two ways to say how alike two rows are."""

from dataclasses import dataclass

import numpy as np

from gatekeeper.evaluation.attacks.search import Likeness
from gatekeeper.evaluation.encoding import FIRST, UNSEEN, EncodedCohort, Scale

_SLACK = 3.0  # nats; keeps an exact match on commonplace values from looking striking


@dataclass(frozen=True, eq=False)
class Rarity:
    """By column, the surprise of being this close by chance: -ln P(a real cell is as close)."""

    likeness: Likeness
    perfect: np.ndarray  # by real row, the score of an exact copy

    def lead(self, match: np.ndarray, rival: np.ndarray) -> np.ndarray:
        """Return, by real row, ln of how many times nearer to perfect a match is than its rival.

        Sharing one very rare value gives a high score too, but only a copy leaves little to gain.
        Scores for fewer rows are those of the first.
        """
        ceiling = self.perfect[: len(match)] + _SLACK / self.likeness.unit
        return np.log((ceiling - rival) / (ceiling - match))


def rarity(cohort: EncodedCohort, of_spread: float = 0, of_size: float = 0) -> Rarity:
    """Numbers count as equal within this share of the column's spread, or of their own size."""
    tables = []
    for j, scale in enumerate(cohort.scales):
        spread = np.nanstd(cohort.rows.values[:, j]) if of_spread and len(scale.points) else 0
        tolerance = np.maximum(of_spread * spread, of_size * np.abs(scale.points))
        tables.append(_surprise(scale, cohort.shares[j], tolerance))
    likeness, levels = Likeness.of(tables), cohort.rows.levels
    return Rarity(likeness, likeness.paired(levels, levels))


def unusualness(cohort: EncodedCohort) -> np.ndarray:
    """Return, by row, the sum of -ln(a label's share) and -ln(the share of numbers as far out)."""
    total = np.zeros(len(cohort.rows))
    for j, scale in enumerate(cohort.scales):
        shares = cohort.shares[j].copy()
        if len(scale.points):
            ordered = shares[FIRST:]
            tail = np.minimum(np.cumsum(ordered), np.cumsum(ordered[::-1])[::-1])
            shares[FIRST:] = np.minimum(2 * tail, 1)
        total -= np.log(shares[cohort.rows.levels[:, j]])
    return total


def gower(cohort: EncodedCohort) -> Likeness:
    """Gower's (1971) similarity: 1 - |x - y| / range for numbers, and 1 for equal labels.

    A missing value is like another, and unlike anything else.
    """
    return Likeness.of([_similarity(scale) for scale in cohort.scales])


def _surprise(scale: Scale, shares: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    chance = np.ones((scale.size, scale.size))
    np.fill_diagonal(chance, np.where(shares > 0, shares, 1))
    if len(points := scale.points):
        below = np.concatenate([[0], np.cumsum(shares[FIRST:])])
        reach = np.maximum(np.abs(points[:, None] - points), tolerance) * (1 + 1e-9)
        within = (
            below[np.searchsorted(points, points + reach, side="right")]
            - below[np.searchsorted(points, points - reach, side="left")]
        )
        chance[FIRST:, FIRST:] = np.where(within > 0, np.minimum(within, 1), 1)
    return -np.log(chance)


def _similarity(scale: Scale) -> np.ndarray:
    table = np.eye(scale.size)
    table[UNSEEN, UNSEEN] = 0
    if len(points := scale.points) > 1:
        table[FIRST:, FIRST:] = 1 - np.abs(points[:, None] - points) / (points[-1] - points[0])
    return table
