"""Rarity-weighted matching: the one search behind screening, the alarms and the copy scan."""

from dataclasses import dataclass

import numpy as np

from gatekeeper.evaluation.attacks import attack_targets
from gatekeeper.evaluation.attacks.blocking import suspects
from gatekeeper.evaluation.attacks.likeness import rarity
from gatekeeper.evaluation.attacks.search import nearest
from gatekeeper.evaluation.attacks.views import View, distinct
from gatekeeper.evaluation.encoding import EncodedCohort

_RUNNERS_UP = 10
_MOST_CELLS = 2e10  # compared in one exhaustive search, which takes a few seconds
_DRIVERS = 3


@dataclass(frozen=True, eq=False)
class Matches:
    """By real row. NaN for a row of a large cohort that was not searched."""

    best: np.ndarray
    margin: np.ndarray  # the best match minus the mean of the next ten: the attack's score
    row: np.ndarray  # of the best match, among the distinct synthetic rows


def is_exhaustive(cohort: EncodedCohort) -> bool:
    return len(cohort.rows) * cohort.rows.levels.size <= _MOST_CELLS


def attacked(cohort: EncodedCohort) -> attack_targets.Targets:
    """The patients whom this attack ranks."""
    return cohort.cached(
        attack_targets.everyone if is_exhaustive(cohort) else attack_targets.targets
    )


def scanned(view: View) -> np.ndarray:
    """The real rows that may have a near copy: all of them, or those that blocking picks out."""
    if is_exhaustive(view.cohort):
        return np.arange(len(view.cohort.rows))
    return suspects(view.cohort, view.cached(distinct).levels)


def matches(view: View) -> Matches:
    cohort, rows = view.cohort, view.cached(scanned)
    if not is_exhaustive(cohort) and not cohort.member.all():
        rows = np.union1d(
            rows, np.union1d(attacked(cohort).rows, cohort.cached(attack_targets.outliers).rows)
        )
    likeness, synthetic = cohort.cached(rarity).likeness, view.cached(distinct)
    found = nearest(likeness, cohort.rows.levels[rows], synthetic.levels, 1 + _RUNNERS_UP)
    scores = found.scores
    best, margin = np.full((2, len(cohort.rows)), np.nan)
    row = np.zeros(len(cohort.rows), int)
    best[rows], row[rows] = scores[:, 0], found.rows[:, 0]
    margin[rows] = _margin(scores)
    return Matches(best, margin, row)


def natural_margins(view: View, rows: np.ndarray) -> np.ndarray:
    """Return the attack's score for these real rows, with the other patients as the file.

    Like the file they are distinct, and no more: repeated or denser rows would narrow the margins.
    """
    cohort = view.cohort
    likeness, levels, owners = cohort.cached(rarity).likeness, cohort.rows.levels, cohort.patients
    firsts = np.sort(np.unique(cohort.rows.fingerprints(), return_index=True)[1])
    others = firsts[: len(view.cached(distinct))]  # the patients stand in random order
    sides = owners[rows], owners[others]
    return _margin(nearest(likeness, levels[rows], levels[others], 1 + _RUNNERS_UP, sides).scores)


def _margin(scores: np.ndarray) -> np.ndarray:
    return scores[:, 0] - scores[:, 1:].mean(axis=1)


def drivers(view: View, exposed: np.ndarray, usual: np.ndarray) -> tuple[str, ...]:
    """The columns in which the `exposed` rows' best matches are closer than the `usual` rows'."""
    cohort, synthetic = view.cohort, view.cached(distinct)

    def surprise(rows: np.ndarray) -> np.ndarray:
        partners = synthetic.levels[view.cached(matches).row[rows]]
        each = cohort.cached(rarity).likeness.by_column(cohort.rows.levels[rows], partners)
        return each.sum(axis=0, dtype=float) / max(len(rows), 1)

    excess = surprise(exposed) - surprise(usual)
    strongest = np.argsort(-excess, kind="stable")[:_DRIVERS]
    return tuple(cohort.names[j] for j in strongest if excess[j] > 0)
