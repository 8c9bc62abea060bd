"""Undoing what makes a copy look unlike its source while hiding nothing.

Anyone who knows a column's distribution can undo a shift, a change of unit, a reversed scale or a
swap of labels, and can ignore a column that was blanked.
"""

import numpy as np
import pandas as pd

from gatekeeper.evaluation.encoding import EncodedCohort, Rows
from gatekeeper.evaluation.intervals import placements

_DISPLACED = 0.1  # of a column's mass, beyond sampling noise
_NEARLY_CONSTANT = 0.9
_CLEARLY_BETTER = 4  # times less misfit


def telling_columns(cohort: EncodedCohort, synthetic: Rows) -> list[str]:
    """All columns but those that vary among patients and not in the file."""
    return [
        name
        for j, name in enumerate(cohort.names)
        if len(pd.unique(synthetic.values[:, j])) > 1 or cohort.shares[j].max() > _NEARLY_CONSTANT
    ]


def undisguised(cohort: EncodedCohort, synthetic: Rows) -> Rows:
    """Displaced numbers matched to the real ones by rank, and displaced labels by frequency."""
    values, levels = synthetic.values.copy(), synthetic.levels.copy()
    for j, scale in enumerate(cohort.scales):
        real = cohort.rows.values[:, j]
        real, filled = real[~np.isnan(real)], ~np.isnan(values[:, j])
        if not len(real) or not filled.any():
            continue
        match = _by_frequency if scale.column.is_categorical else _by_rank
        matched, displaced = match(values[filled, j], real)
        if displaced > _DISPLACED + 1.5 * np.sqrt(1 / filled.sum() + 1 / len(real)):
            values[filled, j] = matched
            levels[:, j] = scale.levels(values[:, j])
    return Rows(values, levels)


def _by_rank(cells: np.ndarray, real: np.ndarray) -> tuple[np.ndarray, float]:
    ranks = placements(cells, cells)
    places = 1 - ranks if _runs_backwards(cells, real) else ranks
    matched = np.sort(real)[(places * len(real)).astype(int)]
    return matched, float(np.abs(ranks - placements(cells, real)).max())


def _runs_backwards(cells: np.ndarray, real: np.ndarray) -> bool:
    """Whether a column has the real one's shape in a mirror, as a year of birth has an age's."""
    given, wanted = (np.quantile(side, np.linspace(0, 1, 201)[1:-1]) for side in (cells, real))
    if not np.ptp(given) or not np.ptp(wanted):
        return False
    forwards, backwards = (1 - np.corrcoef(q, wanted)[0, 1] for q in (given, -given[::-1]))
    return bool(forwards > max(_CLEARLY_BETTER * backwards, 1e-6))


def _by_frequency(cells: np.ndarray, real: np.ndarray) -> tuple[np.ndarray, float]:
    """Real labels are numbered from the most common down, so a label's rank is its match."""
    labels, which, counts = np.unique(cells, return_inverse=True, return_counts=True)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    real_shares = np.append(np.bincount(real.astype(int)) / len(real), 0)
    excess = counts / len(cells) - real_shares[labels.astype(int)]
    return np.minimum(ranks, real.max())[which], float(excess.max())
