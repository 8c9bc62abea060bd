"""Cells that point at a few patients by themselves: identifiers, rare values, lone extremes.

This checks the cleaning, and so counts patients itself instead of trusting the cleaner's domains.
"""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from gatekeeper.cohort.clean import POOLED, as_numbers
from gatekeeper.cohort.patient_weight import counted_rows
from gatekeeper.core.measurement import Finding
from gatekeeper.core.schema import Schema
from gatekeeper.evaluation.attacks.held_values import HeldValues, held_values
from gatekeeper.evaluation.trial import Split, Trial

_BY_CHANCE = 1e-9
_OFFSETS = (-3, -2, -1, 1, 2, 3)
_MOST_DIGITS = 15  # that a double holds exactly


class Identifiers:
    """The values of the source's ids, names and the like, which no column may show."""

    def __init__(self, written: Collection[str]) -> None:
        texts = pd.Series(list(written), dtype=object).str.strip().str.casefold()
        self._texts = pd.Index(texts.unique())
        whole = texts[texts.str.fullmatch(rf"[0-9]{{1,{_MOST_DIGITS}}}").astype(bool)]
        self._numbers = np.unique(whole.astype(float))

    def among_labels(self, cells: pd.Series, usual: Collection[str]) -> np.ndarray:
        """`usual` are the labels that the column has a right to, whatever else they may equal."""
        labels = pd.Series(cells.dropna().unique(), dtype=object)
        found = self._texts.get_indexer(labels.str.strip().str.casefold()) >= 0
        return cells.isin(labels[found & ~labels.isin(usual)]).to_numpy()

    def among_numbers(self, numbers: np.ndarray, usual: np.ndarray) -> np.ndarray:
        """Only if the column hits identifiers far more often than it just misses them.

        An age that equals a small id is no leak: the ages beside it equal ids too.
        """
        novel = np.setdiff1d(numbers[numbers == np.rint(numbers)], usual)
        hits = novel[np.isin(novel, self._numbers)]
        misses = sum(int(np.isin(novel + offset, self._numbers).sum()) for offset in _OFFSETS)
        chance = bdtrc(len(hits) - 1, len(hits) + misses, 1 / (1 + len(_OFFSETS)))
        return np.isin(numbers, hits) & (chance < _BY_CHANCE)


def rare_values(trial: Trial) -> Finding:
    """The number of such cells in the released rows."""
    split, counts = trial.split, {}
    identifiers, public = split.cached(_identifiers), public_labels(split.schema)
    counted = counted_in_file(trial.patients, split.smallest_cell)
    for name, held in split.cached(_held).items():
        cells, column = trial.rows[name], split.schema.column(name)
        flagged = held.pointing(cells, counted)
        if column.is_categorical:
            flagged |= identifiers.among_labels(cells, usual_labels(held, public.get(name, ())))
        else:
            numbers = as_numbers(cells)
            if not column.is_temporal:
                flagged |= identifiers.among_numbers(numbers, held.values.to_numpy())
            # A DP model's range owes nothing to the real extremes, so passing them reveals none.
            if not trial.differentially_private:
                low, high = split.cached(_ranges)[name]
                flagged |= (numbers < low) | (numbers > high)
        counts[name] = int(flagged.sum())
    return finding_of(counts)


def counted_in_file(patients: np.ndarray | None, smallest_cell: int) -> np.ndarray | None:
    return None if patients is None else counted_rows(patients, smallest_cell)


def finding_of(counts: Mapping[str, int]) -> Finding:
    """From the number of flagged cells in each column."""
    parts = {name: float(count) for name, count in counts.items() if count}
    total = sum(parts.values())
    return Finding(
        rule="rare_values",
        value=total,
        lower=total,
        upper=total,
        drivers=tuple(sorted(parts, key=lambda name: -parts[name])[:3]),
        parts=parts,
    )


def public_labels(schema: Schema) -> dict[str, tuple[str, ...]]:
    return {column.name: column.public.categories or () for column in schema.columns}


def usual_labels(held: HeldValues, public: tuple[str, ...]) -> list[str]:
    return [POOLED, *public, *held.values[~held.rare]]


def _held(split: Split) -> dict[str, HeldValues]:
    rows, public = split.train, public_labels(split.schema)
    held = held_values(rows, split.train_patients, split.smallest_cell, public)
    return {name: held[name] for name in split.schema.names}


def _ranges(split: Split) -> dict[str, tuple[float, float]]:
    """By column, the lowest and the highest figure that a whole cell of patients reaches."""
    ranges, cell = {}, split.smallest_cell
    for column in split.schema.columns:
        if not column.is_categorical:
            numbers = pd.Series(as_numbers(split.train[column.name]))
            each = numbers.groupby(split.train_patients).agg(["min", "max"]).dropna()
            ranges[column.name] = (
                (np.sort(each["min"])[cell - 1], np.sort(each["max"])[-cell])
                if len(each) >= cell
                else (np.inf, -np.inf)
            )
    return ranges


def _identifiers(split: Split) -> Identifiers:
    return Identifiers(split.identifiers)
