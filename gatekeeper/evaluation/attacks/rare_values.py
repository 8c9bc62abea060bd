"""Cells that point at a few patients by themselves: identifiers, rare values, lone extremes.

This checks the cleaning, and so counts patients itself instead of trusting the cleaner's domains.
In an extension, what the released rows show is no newcomer's secret.
"""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from gatekeeper.cohort.clean import as_numbers
from gatekeeper.cohort.patient_weight import counted_rows
from gatekeeper.cohort.summaries import summarised
from gatekeeper.core.measurement import Finding
from gatekeeper.core.schema import Schema
from gatekeeper.evaluation.attacks.held_values import held_values
from gatekeeper.evaluation.trial import Split, Trial

_BY_CHANCE = 1e-9
_OFFSETS = (-3, -2, -1, 1, 2, 3)
_MOST_DIGITS = 15  # that a double holds exactly


class Identifiers:
    """The values of the source's ids, names and the like, which no column may show."""

    def __init__(self, written: Collection[str]) -> None:
        texts = pd.Series(list(written), dtype=object).str.strip()
        self._texts = pd.Index(texts.str.casefold().unique())
        whole = texts[texts.str.fullmatch(rf"[0-9]{{1,{_MOST_DIGITS}}}").astype(bool)]
        self._numbers = pd.Index(whole.astype(float).unique())

    def among_labels(self, cells: pd.Series, usual: Collection[str]) -> np.ndarray:
        labels = pd.Series(cells.dropna().unique(), dtype=object)
        found = self._texts.get_indexer(labels.str.strip().str.casefold()) >= 0
        return cells.isin(labels[found & ~labels.isin(usual)]).to_numpy()

    def among_numbers(self, numbers: np.ndarray, usual: np.ndarray) -> np.ndarray:
        """Only if the column hits identifiers far more often than it just misses them.

        An age that equals a small id is no leak: the ages beside it equal ids too.
        """
        novel = np.setdiff1d(numbers[numbers == np.rint(numbers)], usual)
        hits = novel[self._numbers.get_indexer(novel) >= 0]
        misses = sum(int((self._numbers.get_indexer(novel + by) >= 0).sum()) for by in _OFFSETS)
        chance = bdtrc(len(hits) - 1, len(hits) + misses, 1 / (1 + len(_OFFSETS)))
        return np.isin(numbers, hits) & (chance < _BY_CHANCE)


class RealValues:
    """What the members hold in each column of one table."""

    def __init__(
        self,
        rows: pd.DataFrame,
        patients: np.ndarray,
        schema: Schema,
        split: Split,
        released: pd.DataFrame | None,
    ) -> None:
        self._schema, self._cell = schema, split.smallest_cell
        self._identifiers = split.cached(_identifiers)
        self._broader = split.cached(_broader_codes)
        self._held = held_values(rows, patients, self._cell, schema, released)
        self._ranges = {}
        for name in (column.name for column in schema.columns if not column.is_categorical):
            low, high = _range(rows[name], patients, self._cell)
            shown = np.empty(0) if released is None else as_numbers(released[name].dropna())
            self._ranges[name] = shown.min(initial=low), shown.max(initial=high)

    def shown_in(self, rows: pd.DataFrame, patients: np.ndarray, private: bool = False) -> Finding:
        """Count the cells of a file that point at a few patients."""
        counted, counts = counted_in_file(patients, self._cell), {}
        for column in self._schema.columns:
            cells, held = rows[column.name], self._held[column.name]
            flagged = held.pointing(cells, counted)
            if column.is_categorical:
                flagged |= self._identifiers.among_labels(cells, held.usual.append(self._broader))
            else:
                numbers, (low, high) = as_numbers(cells), self._ranges[column.name]
                if not column.is_temporal:
                    flagged |= self._identifiers.among_numbers(numbers, held.values.to_numpy())
                # A DP model's range owes nothing to the real extremes, so passing them shows none.
                if not private:
                    flagged |= (numbers < low) | (numbers > high)
            counts[column.name] = int(flagged.sum())
        return finding_of(counts)


def rare_values(trial: Trial) -> Finding:
    """The number of such cells in the released rows."""
    real = trial.split.cached(_real_values)
    return real.shown_in(trial.rows, trial.patients, trial.differentially_private)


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


def _real_values(split: Split) -> RealValues:
    released = split.released and summarised(split.released, split.schema)
    return RealValues(split.train, split.train_patients, split.schema, split, released)


def _range(cells: pd.Series, patients: np.ndarray, cell: int) -> tuple[float, float]:
    """Return the lowest and the highest figure that a whole cell of patients reaches."""
    each = pd.Series(as_numbers(cells)).groupby(patients).agg(["min", "max"]).dropna()
    if len(each) < cell:
        return np.inf, -np.inf
    return np.sort(each["min"])[cell - 1], np.sort(each["max"])[-cell]


def _broader_codes(split: Split) -> pd.Index:
    """They come from a hierarchy and not from a patient, whichever key they happen to equal."""
    ways = (way for table in split.cohort.tables for way in table.code_parents.values())
    return pd.Index({parent for way in ways for parent in way.values()}, dtype=object)


def _identifiers(split: Split) -> Identifiers:
    return Identifiers(split.identifiers)
