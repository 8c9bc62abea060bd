"""Cells that point at a few patients by themselves: identifiers, rare labels, lone extremes.

This checks the cleaning, and so counts patients itself instead of trusting the cleaner's domains.
"""

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from gatekeeper.core.measurement import Finding
from gatekeeper.core.schema import Column
from gatekeeper.data.clean import POOLED, as_numbers
from gatekeeper.measuring.comparison import Comparison, RealData

_BY_CHANCE = 1e-9
_OFFSETS = (-3, -2, -1, 1, 2, 3)
_MOST_DIGITS = 15  # that a double holds exactly


def rare_values(comparison: Comparison) -> Finding:
    """The number of such cells in the released rows."""
    real_data = comparison.real_data
    counts = {}
    for column in real_data.schema.columns:
        cells = comparison.rows[column.name]
        if column.is_categorical:
            count = _rare_labels(real_data, column, cells)
        else:
            numbers = as_numbers(cells)
            flagged = _identifying(real_data, column, numbers)
            # A DP model's range owes nothing to the real extremes, so passing them reveals none.
            if not comparison.differentially_private:
                low, high = real_data.cached(_ranges)[column.name]
                flagged |= (numbers < low) | (numbers > high)
            count = int(flagged.sum())
        if count:
            counts[column.name] = float(count)
    total = sum(counts.values())
    return Finding(
        rule="rare_values",
        value=total,
        lower=total,
        upper=total,
        drivers=tuple(sorted(counts, key=lambda name: -counts[name])[:3]),
        parts=counts,
    )


def _rare_labels(real_data: RealData, column: Column, cells: pd.Series) -> int:
    holders = real_data.cached(_holders)[column.name]
    public = {POOLED, *(column.public.categories or ())}
    return sum(
        count
        for label, count in cells.dropna().astype(str).value_counts().items()
        if label not in public
        and holders.get(label, 0) < real_data.smallest_cell
        and (label in holders or label.strip().casefold() in real_data.cached(_identifiers))
    )


def _identifying(real_data: RealData, column: Column, numbers: np.ndarray) -> np.ndarray:
    """Numbers that are identifiers, if the column hits those far more often than it just misses.

    An age that equals a small id is no leak: the ages beside it equal ids too.
    """
    ids = real_data.cached(_numeric_identifiers)
    flagged = np.zeros(len(numbers), bool)
    if column.is_temporal or not len(ids):
        return flagged
    # The column's own real values are explained already, whatever else they may equal.
    novel = np.setdiff1d(
        numbers[numbers == np.rint(numbers)], as_numbers(real_data.train[column.name])
    )
    hits = novel[np.isin(novel, ids)]
    misses = sum(int(np.isin(novel + offset, ids).sum()) for offset in _OFFSETS)
    chance = bdtrc(len(hits) - 1, len(hits) + misses, 1 / (1 + len(_OFFSETS)))
    return np.isin(numbers, hits) if chance < _BY_CHANCE else flagged


def _holders(real_data: RealData) -> dict[str, dict[str, int]]:
    """By column, each real label's number of training patients: 0 if only the holdout has it."""
    holders = {}
    for column in real_data.schema.columns:
        if column.is_categorical:
            labels = real_data.train[column.name].to_numpy(dtype=object)
            counts = pd.Series(real_data.train_patients).groupby(labels).nunique()
            unseen = real_data.holdout.get(column.name, pd.Series()).dropna().unique()
            holders[column.name] = {str(label): 0 for label in unseen} | {
                str(label): count for label, count in counts.items()
            }
    return holders


def _ranges(real_data: RealData) -> dict[str, tuple[float, float]]:
    """By column, the lowest and the highest figure that a whole cell of patients reaches."""
    ranges, cell = {}, real_data.smallest_cell
    for column in real_data.schema.columns:
        if not column.is_categorical:
            numbers = pd.Series(as_numbers(real_data.train[column.name]))
            each = numbers.groupby(real_data.train_patients).agg(["min", "max"]).dropna()
            ranges[column.name] = (
                (np.sort(each["min"])[cell - 1], np.sort(each["max"])[-cell])
                if len(each) >= cell
                else (np.inf, -np.inf)
            )
    return ranges


def _identifiers(real_data: RealData) -> frozenset[str]:
    return frozenset(identifier.strip().casefold() for identifier in real_data.identifiers)


def _numeric_identifiers(real_data: RealData) -> np.ndarray:
    ids = real_data.cached(_identifiers)
    return np.unique([float(i) for i in ids if i.isdecimal() and len(i) <= _MOST_DIGITS])
