"""Who is attacked, and with which of their rows."""

from dataclasses import dataclass

import numpy as np

from gatekeeper.evaluation.attacks.likeness import unusualness
from gatekeeper.evaluation.encoding import EncodedCohort
from gatekeeper.evaluation.trial import NotApplicable

_MOST_ROWS_A_PATIENT = 12
_FEWEST_TARGETS = 8_000  # rows; half of them non-members give an AUC to ±0.007
_CELLS_A_SEARCH = 4e9
_OUTLIER_SHARE, _FEWEST_OUTLIERS, _MOST_OUTLIERS = 0.1, 90, 2_000


@dataclass(frozen=True, eq=False)
class Targets:
    """Some patients, in random order, each with a run of rows."""

    rows: np.ndarray  # positions in the cohort
    starts: np.ndarray  # by patient, where their run begins in `rows`
    member: np.ndarray  # by patient

    @classmethod
    def of(cls, cohort: EncodedCohort, rows: np.ndarray) -> "Targets":
        patients, starts = np.unique(cohort.patients[rows], return_index=True)
        return cls(rows, starts, cohort.member[patients])

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self.rows))

    def worst(self, by_row: np.ndarray) -> np.ndarray:
        """A patient is as exposed as their most exposed row."""
        return np.maximum.reduceat(by_row, self.starts)

    def mean(self, by_row: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_row.astype(float), self.starts) / self.counts

    def keep(self, cohort: EncodedCohort, chosen: np.ndarray) -> "Targets":
        return Targets.of(cohort, self.rows[np.repeat(chosen, self.counts)])


def everyone(cohort: EncodedCohort) -> Targets:
    """All patients, with rows left out until both sides have the same spread of row counts.

    More rows are more chances of a close match, which must not pass for a sign of membership.
    """
    member = cohort.member
    if member.all() or not member.any():
        raise NotApplicable("There are no holdout patients to compare the training patients with.")
    counts = np.bincount(cohort.patients)
    allowed = np.minimum(counts, _MOST_ROWS_A_PATIENT)
    for side in (member, ~member):
        ranked = np.flatnonzero(side)[np.argsort(counts[side], kind="stable")]
        theirs = np.sort(counts[~side])
        same_rank = ((np.arange(len(ranked)) + 0.5) * len(theirs) / len(ranked)).astype(int)
        allowed[ranked] = np.minimum(allowed[ranked], theirs[same_rank])
    visit = np.arange(len(cohort.rows)) - (np.cumsum(counts) - counts)[cohort.patients]
    return Targets.of(cohort, np.flatnonzero(visit < allowed[cohort.patients]))


def targets(cohort: EncodedCohort) -> Targets:
    """Everyone or, in a large cohort, a sample with the two sides as even as they can be."""
    panel = cohort.cached(everyone)
    budget = max(_FEWEST_TARGETS, _CELLS_A_SEARCH / cohort.rows.levels.size)
    wanted = max(budget / panel.counts.mean(), _FEWEST_TARGETS / 2)
    member = panel.member
    smaller = min(member.sum(), (~member).sum(), wanted / 2)
    turn = np.where(member, np.cumsum(member), np.cumsum(~member))
    return panel.keep(cohort, turn <= wanted - smaller)


def outliers(cohort: EncodedCohort) -> Targets:
    """The most unusual tenth of the patients, by one rule for members and non-members."""
    panel = cohort.cached(everyone)
    unusual = panel.worst(unusualness(cohort)[panel.rows])
    count = int(np.clip(_OUTLIER_SHARE * len(unusual), _FEWEST_OUTLIERS, _MOST_OUTLIERS))
    chosen = np.zeros(len(unusual), bool)
    chosen[np.argsort(-unusual, kind="stable")[:count]] = True
    return panel.keep(cohort, chosen)
