"""How many patients hold each value of a column, and which cells of a file point to a few of them.

Nothing here asks what the request calls the column. A value is a label or a number by its content.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import pdtrc

from gatekeeper.cohort.clean import POOLED, as_numbers, decimals_of
from gatekeeper.cohort.patient_weight import counted_rows
from gatekeeper.cohort.roles import undeclared_ids
from gatekeeper.core.schema import Schema

_BY_CHANCE = 1e-6
_TIMES_EXPECTED = 2
_FEWEST_VALUES = 10  # fresh patients may hit a few, even where no two real ones agree
_FEWEST_REPEATS = 10
_MOST_EXPOSURE = 3  # padding a file must not excuse what it reproduces
_AROUND = 4  # real values on either side, from which the density at a number is taken


@dataclass(frozen=True, eq=False)
class HeldValues:
    """One column of the real rows. Each array has an entry for each of `values`."""

    values: pd.Index  # labels, or ascending numbers with dates in seconds
    holders: np.ndarray  # patients
    rows: np.ndarray
    counted: np.ndarray  # rows, with each patient's weight bounded
    of_few: np.ndarray  # the uncounted rows of fewer patients than a cell, at the most
    cluster: float  # the rows in which a patient usually repeats a value, as a panel its date
    rare: np.ndarray
    usual: pd.Index  # the labels that it has a right to, whatever else they may equal
    step: float  # between two neighbouring numbers that the column could hold
    is_id: bool

    def pointing(self, cells: pd.Series, counted: np.ndarray | None = None) -> np.ndarray:
        """Whether each cell gives away a value of a few patients, beyond what chance explains.

        Where the file links rows to patients, `counted` bounds their weight as the real ones'.
        """
        given = pd.Series(_comparable(cells))
        counts = given.value_counts()
        shown = counts.reindex(self.values, fill_value=0).to_numpy()
        weighed = counts if counted is None else given[counted].value_counts()
        cluster = 1 if counted is None else self.cluster
        weights = weighed.reindex(self.values, fill_value=0).to_numpy()
        exposed = self._spikes(weights, weighed.sum(), cluster)
        if self.is_id:
            exposed |= shown > 0
        elif self.values.dtype == object or self._beyond_chance(counts):
            exposed |= self.rare
        return given.isin(self.values[exposed]).to_numpy()

    def _spikes(self, shown: np.ndarray, cells: int, cluster: float) -> np.ndarray:
        """Flag the values that a few patients' many rows made common, and that the file has so.

        A file that links its rows repeats a value `cluster` times for each chance hit.
        """
        expected = self.counted * cells / max(self.counted.sum(), 1)
        swollen = self.rows >= _TIMES_EXPECTED * (self.rows - self.of_few) + _FEWEST_REPEATS
        noise = 4 * (expected * cluster) ** 0.5 + _FEWEST_REPEATS * cluster
        return swollen & (shown > _TIMES_EXPECTED * expected + noise)

    def _beyond_chance(self, counts: pd.Series) -> bool:
        """Whether the file hits more rare numbers than guesses or fresh patients would.

        A guess hits as often as rare numbers fill the grid around it. Fresh patients hit as often
        as real ones share such a number with each other (Good 1953).
        """
        real, given, cells = self.values.to_numpy(), counts.index.to_numpy(), counts.to_numpy()
        hit = np.isin(given, real[self.rare])
        if not hit.any():
            return False
        places = np.searchsorted(real, given)
        low, high = np.maximum(places - _AROUND, 0), np.minimum(places + _AROUND, len(real) - 1)
        before = np.concatenate([[0], np.cumsum(self.rare)])
        span = np.maximum(real[high], given) - np.minimum(real[low], given) + self.step
        guessed = np.minimum((before[high + 1] - before[low]) * self.step / span, 1)
        shared = (self.holders > 1) & (self.holders <= self.holders[self.rare].max() + 1)

        def unlikely(among: np.ndarray, fewest: int) -> bool:
            exposure = min(cells[among].sum() / self.holders.sum(), _MOST_EXPOSURE)
            expected = max(guessed[among].sum(), self.holders[shared].sum() * exposure)
            hits = hit[among].sum()
            return hits >= fewest and pdtrc(hits - 1, _TIMES_EXPECTED * expected) < _BY_CHANCE

        # A model piles values up at the ends of its range, which may happen to be a patient's.
        repeated = (cells >= _FEWEST_REPEATS) & (given > given.min()) & (given < given.max())
        return unlikely(cells > 0, _FEWEST_VALUES) or unlikely(repeated, 1)


def held_values(
    rows: pd.DataFrame,
    patients: np.ndarray,
    smallest_cell: int,
    schema: Schema,
    released: pd.DataFrame | None = None,
) -> dict[str, HeldValues]:
    """Return each column's. Declared labels are common knowledge, and so is what is `released`."""
    declared = {column.name: column.public.categories or () for column in schema.columns}
    counted, ids = counted_rows(patients, smallest_cell), undeclared_ids(rows, patients)
    held = {}
    for name in rows:
        cells = _comparable(rows[name])
        codes, values = pd.factorize(cells, sort=True)
        known, size = codes >= 0, len(values)
        pair_of, pairs = pd.factorize(codes[known] + size * pd.factorize(patients[known])[0])
        value_of = pairs % max(size, 1)
        holders = np.bincount(value_of, minlength=size)
        uncounted = np.bincount(pair_of, ~counted[known], len(pairs))
        heavy = np.flatnonzero(uncounted)
        ranks = pd.Series(-uncounted[heavy]).groupby(value_of[heavy]).rank(method="first")
        few = heavy[ranks.to_numpy() < smallest_cell]
        repeats = np.bincount(pair_of[counted[known]])[pair_of[counted[known]]]
        index = pd.Index(values, dtype=cells.dtype)
        public: list[object] = [POOLED, *declared.get(name, ())]
        if released is not None and name in released:
            public += _shown(released[name], smallest_cell)
        rare = (holders < smallest_cell) & ~index.isin(public)
        held[name] = HeldValues(
            values=index,
            holders=holders,
            rows=np.bincount(codes[known], minlength=size),
            counted=np.bincount(codes[known & counted], minlength=size),
            of_few=np.bincount(value_of[few], uncounted[few], size),
            cluster=float(np.median(repeats)) if len(repeats) else 1,
            rare=rare,
            usual=pd.Index([*public, *index[~rare]] if cells.dtype == object else [], dtype=object),
            step=0 if cells.dtype == object else _step(values),
            is_id=name in ids,
        )
    return held


def _shown(cells: pd.Series, smallest_cell: int) -> list[object]:
    """Return the values that fill a cell of a file. A rarer one may be a patient's by chance."""
    counts = pd.Series(_comparable(cells)).value_counts()
    return list(counts.index[counts >= smallest_cell])


def _comparable(cells: pd.Series) -> np.ndarray:
    """Labels as they are, and numbers to the 15 digits that a file holds."""
    if cells.dtype == object:
        return cells.to_numpy()
    codes, numbers = pd.factorize(as_numbers(cells))
    return np.array([*(float(f"{number:.15g}") for number in numbers.tolist()), np.nan])[codes]


def _step(numbers: np.ndarray) -> float:
    """The grid that nearly all of the distinct numbers lie on."""
    numbers = numbers[np.isfinite(numbers)]
    decimals = decimals_of(numbers, np.arange(len(numbers)), len(numbers) // 50 + 1)
    largest = np.abs(numbers).max(initial=1e-300)
    if decimals is None or largest * 10.0**decimals > 1e15:
        return float(largest * 1e-15)
    whole = np.rint(numbers * 10.0**decimals).astype(np.int64)
    return max(int(np.gcd.reduce(np.diff(whole))), 1) / 10.0**decimals
