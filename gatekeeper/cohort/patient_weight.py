"""A bound on one patient's weight, so that many rows cannot show as a spike of their values."""

import numpy as np
import pandas as pd

from gatekeeper.cohort.cohort import Cohort
from gatekeeper.core.request import MAIN_TABLE

_TIMES_USUAL, _TIMES_FREQUENT = 4, 2
_NOISE = 0.2  # a value in one row of 25 varies by this much of the root of all rows


def most_rows(patients: np.ndarray, smallest_cell: int) -> int:
    """How many of one patient's rows count.

    Four times the usual number always do. More count as far as a whole cell of patients has half
    as many, and as they stay within the sampling noise of a common value.
    """
    counts = np.sort(np.unique(patients, return_counts=True)[1])
    if not len(counts):
        return 0
    frequent = counts[-min(smallest_cell, len(counts))]
    hidden = _NOISE * np.sqrt(np.minimum(counts, frequent).sum())
    return int(max(_TIMES_USUAL * np.median(counts), min(_TIMES_FREQUENT * frequent, hidden)))


def counted_rows(patients: np.ndarray, smallest_cell: int) -> np.ndarray:
    """Whether each row counts. A patient with too many keeps an even spread of them."""
    most = most_rows(patients, smallest_cell)
    each = pd.Series(patients).groupby(patients)
    place, count = each.cumcount().to_numpy(), each.transform("size").to_numpy()
    return (place + 1) * most // count > place * most // count


def bounded(cohort: Cohort, smallest_cell: int) -> Cohort:
    """Return the cohort without the records by which one patient would outweigh the others."""
    kept = counted_rows(cohort.record_patients, smallest_cell)
    return cohort if kept.all() else cohort.keeping({MAIN_TABLE: kept})
