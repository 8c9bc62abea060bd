"""Tables as numbers, so that no metric or attack sees a name or a label.

A cell's *value* is a number, a date's seconds since 1970, a label's position, or NaN if missing.
The attacks also give it a *level*, a small integer, and sort rows, columns and labels by hashes of
values and frequencies. So no verdict depends on how a file was ordered or spelled.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import as_numbers
from gatekeeper.cohort.patient_weight import counted_rows
from gatekeeper.cohort.row_keys import unrepeatable
from gatekeeper.core.schema import Column
from gatekeeper.evaluation.trial import Caching, Split

MISSING = 0  # the level of a missing value
UNSEEN = 1  # the level of a label that no real row holds
FIRST = 2  # the first level that stands for a real value
_QUANTILES, _EVEN_STEPS = 192, 64
_MOST_LABELS = 1024  # rarer ones share levels
_SURPLUS_WEIGHT = 0.01  # not 0, since every real value needs a share


def as_values(
    frame: pd.DataFrame, columns: Sequence[Column], labels: Sequence[pd.Index]
) -> np.ndarray:
    """Return rows × columns. A label that is not among its column's `labels` comes after them."""
    matrix = np.empty((len(frame), len(columns)), order="F")
    for j, (column, known) in enumerate(zip(columns, labels, strict=True)):
        if column.is_categorical:
            codes, found = _factorize(frame[column.name])
            matrix[:, j] = np.append(known.get_indexer(found) % (len(known) + 1), np.nan)[codes]
        else:
            matrix[:, j] = _numbers(frame[column.name])
    return matrix


@dataclass(frozen=True, eq=False)
class Scale:
    """How one column's cells map to levels."""

    column: Column
    labels: pd.Index  # of a categorical column, most common first
    points: np.ndarray  # of any other: the value that each level stands for, ascending

    @property
    def size(self) -> int:
        return FIRST + len(self.points) + min(len(self.labels), _MOST_LABELS)

    def levels(self, values: np.ndarray) -> np.ndarray:
        if self.column.is_categorical:
            known = np.where(values == len(self.labels), UNSEEN, FIRST + values % _MOST_LABELS)
        elif len(self.points):
            known = FIRST + np.searchsorted(self.points[1:] / 2 + self.points[:-1] / 2, values)
        else:
            known = np.full(len(values), UNSEEN)
        return np.where(np.isnan(values), MISSING, known)


@dataclass(frozen=True, eq=False)
class Rows:
    values: np.ndarray  # rows × columns, exact
    levels: np.ndarray  # rows × columns, a few hundred at most to a column

    def __len__(self) -> int:
        return len(self.levels)

    def take(self, index: np.ndarray) -> "Rows":
        return Rows(self.values[index], self.levels[index])

    def fingerprints(self) -> np.ndarray:
        """Equal for equal rows."""
        prints = np.zeros(len(self), np.uint64)
        for values in self.values.T:
            prints = _mix(prints + _bits(values))
        return prints


@dataclass(frozen=True, eq=False, kw_only=True)
class EncodedCohort(Caching):
    """Training and holdout rows together. Scores treat them alike; only the tests see `member`."""

    scales: tuple[Scale, ...]
    rows: Rows
    patients: np.ndarray  # by row: 0, 1, ... in random order
    member: np.ndarray  # by patient
    numbers: np.ndarray  # by patient, their number in the split
    counted: np.ndarray  # by row: whether it is within the bound on one patient's weight
    seed: int

    @property
    def names(self) -> list[str]:
        return [scale.column.name for scale in self.scales]

    @cached_property
    def first_rows(self) -> np.ndarray:
        """By patient. A patient's rows lie together, in random order."""
        return np.flatnonzero(np.diff(self.patients, prepend=-1))

    @cached_property
    def shares(self) -> list[np.ndarray]:
        """By column, the share of real rows at each level, with each patient's weight bounded."""
        weights = np.where(self.counted, 1, _SURPLUS_WEIGHT)
        columns = zip(self.rows.levels.T, self.scales, strict=True)
        return [
            np.bincount(levels, weights, scale.size) / weights.sum() for levels, scale in columns
        ]

    def ranks(self, position: int) -> np.ndarray:
        """Return, for each level of a number, the share of the real numbers below its middle."""
        ordered = self.shares[position][FIRST:]
        return (np.cumsum(ordered) - ordered / 2) / ordered.sum()

    def bands(self, position: int, count: float, shift: float = 0) -> np.ndarray:
        """Return each level's band: labels as they are, numbers in so many equally filled ones."""
        bands = np.arange(self.scales[position].size)
        if len(self.scales[position].points):
            bands[FIRST:] = FIRST + (self.ranks(position) * count + shift).astype(int)
        return bands

    def encode(self, frame: pd.DataFrame) -> Rows:
        rows = encode_rows(self.scales, frame)
        return rows.take(np.argsort(rows.fingerprints()))


def encode_cohort(split: Split, real: pd.DataFrame) -> EncodedCohort:
    """`real` is the training rows and then the holdout rows, in any of the schema's columns."""
    columns = [split.schema.column(name) for name in real.columns]
    cells = [_cell_keys(real[column.name], column) for column in columns]
    row_keys = _mix(reduce(np.add, cells))
    column_keys = [_mix(cells.pop(0) + row_keys).sum() for _ in columns]
    by_content = np.argsort(column_keys, kind="stable")
    scales = tuple(_scale(real[columns[j].name], columns[j], row_keys) for j in by_content)

    rows = encode_rows(scales, real)
    numbers = np.concatenate([split.train_patients, split.holdout_patients])
    owners = _people(numbers, rows)
    member_count = owners[: len(split.train_patients)].max(initial=-1) + 1
    # Sorting puts a member ahead of an identical non-member, and the shuffle undoes that.
    sorted_patients = np.argsort(_sums(owners, row_keys), kind="stable")
    shuffled = np.random.default_rng(split.seed).permutation(sorted_patients)
    patients = np.argsort(shuffled)[owners]
    order = np.lexsort((row_keys, patients))
    return EncodedCohort(
        scales=scales,
        rows=rows.take(order),
        patients=patients[order],
        member=shuffled < member_count,
        numbers=numbers[np.unique(owners, return_index=True)[1]][shuffled],
        counted=counted_rows(patients[order], split.smallest_cell),
        seed=split.seed,
    )


def _people(patients: np.ndarray, rows: Rows) -> np.ndarray:
    """Numbered as they first appear. Ids with the very same unusual rows are one person.

    Someone who was registered twice would else pass for a natural match, and excuse a copy.
    """
    owners = pd.factorize(patients)[0]
    prints = rows.fingerprints()
    once = ~pd.MultiIndex.from_arrays([owners, prints]).duplicated()
    records = _sums(owners[once], prints[once])
    if len(np.unique(records)) == len(records):
        return owners
    cells = {str(j): _mix(_bits(values)) for j, values in enumerate(rows.values.T)}
    unusual = np.bincount(owners, unrepeatable(cells)) > 0
    _, firsts, same = np.unique(records, return_index=True, return_inverse=True)
    return pd.factorize(np.where(unusual, firsts[same], np.arange(len(records)))[owners])[0]


def encode_rows(scales: tuple[Scale, ...], frame: pd.DataFrame) -> Rows:
    values = as_values(frame, [s.column for s in scales], [s.labels for s in scales])
    levels = [scale.levels(v).astype(np.int16) for scale, v in zip(scales, values.T, strict=True)]
    return Rows(values, np.column_stack(levels))


def _scale(cells: pd.Series, column: Column, row_keys: np.ndarray) -> Scale:
    if column.is_categorical:
        codes, labels = _factorize(cells)
        held = codes >= 0
        order = np.lexsort((_sums(codes[held], row_keys[held]), -np.bincount(codes[held])))
        return Scale(column, labels[order], np.empty(0))
    numbers = _numbers(cells)
    numbers = numbers[~np.isnan(numbers)]
    points = np.unique(numbers)
    if len(points) > _QUANTILES + _EVEN_STEPS:
        # Quantiles resolve the crowd, and even steps the tails.
        crowd = np.quantile(numbers, np.linspace(0, 1, _QUANTILES), method="nearest")
        points = np.union1d(crowd, np.linspace(points[0], points[-1], _EVEN_STEPS))
    return Scale(column, pd.Index([]), points)


def _cell_keys(cells: pd.Series, column: Column) -> np.ndarray:
    """A hash of how often the column holds each cell's value and, for a number, of the value."""
    numbers = np.zeros(len(cells)) if column.is_categorical else _numbers(cells)
    codes = (_factorize(cells) if column.is_categorical else pd.factorize(numbers))[0] + 1
    return _mix(_mix(_bits(numbers)) + np.bincount(codes)[codes].astype(np.uint64))


def _factorize(cells: pd.Series) -> tuple[np.ndarray, pd.Index]:
    codes, labels = pd.factorize(cells.to_numpy(dtype=object))
    return codes, pd.Index([str(label) for label in labels], dtype=object)


def _numbers(cells: pd.Series) -> np.ndarray:
    numbers = as_numbers(cells)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _sums(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    sums = np.zeros(groups.max(initial=-1) + 1, np.uint64)
    np.add.at(sums, groups, keys)
    return sums


def _bits(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)


def _mix(keys: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(keys.ravel()).reshape(keys.shape)
