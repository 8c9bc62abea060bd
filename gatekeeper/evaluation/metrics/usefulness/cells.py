"""Each column cut into cells that may be shown. Every cell holds enough training patients, and
together they hold every row, so no small count is left to work out by subtraction."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import POOLED
from gatekeeper.core.schema import Column
from gatekeeper.evaluation.metrics.tables import binned, real_tables
from gatekeeper.evaluation.trial import Split

MOST_CELLS = 12
OTHERS = "All others"  # unlike POOLED, it takes in labels that the file does hold
CALENDAR_STEPS = ("D", "7D", "MS", "QS", "YS", "2YS", "5YS", "10YS", "25YS", "50YS")


@dataclass(frozen=True)
class ShownCells:
    labels: tuple[str, ...] = ()  # by code; a last label of POOLED or OTHERS stands for the rest
    edges: tuple[float, ...] = ()
    gaps_shown: bool = False
    largest: int = 1  # takes in the gaps where they are too few to show

    @property
    def count(self) -> int:
        return len(self.labels) or len(self.edges) + 1

    def of(self, values: np.ndarray) -> np.ndarray:
        """Each value's cell, from 1. A gap is 0, and so is a label that has no cell."""
        if not self.labels:
            return binned(values, np.array(self.edges))
        if self.labels[-1] in (POOLED, OTHERS):
            values = np.minimum(values, self.count - 1)
        return np.where(values < self.count, values + 1, 0).astype(int)

    def shown(self, values: np.ndarray) -> np.ndarray:
        cells = self.of(values)
        return cells if self.gaps_shown else np.where(cells == 0, self.largest, cells)


def safe_cells(split: Split) -> dict[int, ShownCells]:
    """By column. One that does not fill two cells is left out."""
    real, smallest = split.cached(real_tables), split.smallest_cell
    found = {}
    for index, column in enumerate(split.schema.columns):
        gaps = np.isnan(real.train[:, index])
        values, patients = real.train[~gaps, index], split.train_patients[~gaps]
        if head_count(patients) < smallest:
            continue
        if column.is_categorical:
            common = tuple(real.labels[index][: real.common[index]])
            cells = ShownCells(labels=_labels(values, patients, common, smallest))
        else:
            cells = ShownCells(edges=_edges(values, patients, column, smallest))
        gaps_shown = head_count(split.train_patients[gaps]) >= smallest
        if (cells.labels or not column.is_categorical) and cells.count + gaps_shown > 1:
            largest = int(np.bincount(cells.of(values)).argmax())
            found[index] = ShownCells(cells.labels, cells.edges, gaps_shown, largest)
    return found


def head_count(patients: np.ndarray) -> int:
    return len(pd.unique(patients))


def _labels(
    codes: np.ndarray, patients: np.ndarray, common: tuple[str, ...], smallest: int
) -> tuple[str, ...]:
    named = min(common.index(POOLED) if POOLED in common else len(common), MOST_CELLS - 1)
    others = head_count(patients[codes >= named])
    if not others:
        return common[:named]
    if others < smallest:  # the smallest named category joins them, to hide their number
        named -= 1
    rest = OTHERS if set(common[named:]) - {POOLED} else POOLED
    return (*common[:named], rest) if named else ()


def _edges(
    values: np.ndarray, patients: np.ndarray, column: Column, smallest: int
) -> tuple[float, ...]:
    """Round figures, kept from the left whenever the bins on both sides are full enough."""
    low, high = np.quantile(values, [0.02, 0.98])
    if low == high:  # nearly every row holds one value
        others = values[values != low]
        middle = np.median(others) if len(others) else low
        low, high = min(low, middle), max(high, middle)
    if low == high:
        return ()
    edges: list[float] = []
    highest = values.max()
    for edge in _calendar(low, high) if column.is_temporal else _round(low, high, column):
        below = (values < edge) & (values >= (edges[-1] if edges else -np.inf))
        sides = (head_count(patients[below]), head_count(patients[values >= edge]))
        if min(sides) >= smallest and edge < highest:
            edges.append(edge)
    return tuple(edges)


def _round(low: float, high: float, column: Column) -> list[float]:
    least = (high - low) / MOST_CELLS
    power = 10 ** np.floor(np.log10(least))
    step = next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= least)
    if column.type == "integer" and step <= 1:  # between the values, so that each has a bin
        return list(np.arange(np.floor(low) + 0.5, high))
    steps = np.arange(np.ceil(low / step), np.floor(high / step) + 1)
    return [float(f"{count * step:.15g}") for count in steps]


def _calendar(low: float, high: float) -> list[float]:
    start, end = (pd.Timestamp(int(seconds), unit="s").normalize() for seconds in (low, high))
    ranges = (pd.date_range(start, end, freq=step) for step in CALENDAR_STEPS)
    return [day.timestamp() for day in next(days for days in ranges if len(days) <= MOST_CELLS)]
