"""The rows' values as metrics take them: in their own order, with labels ranked by patients."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.core.schema import Column
from gatekeeper.evaluation.encoding import as_values
from gatekeeper.evaluation.trial import NotApplicable, Split, Trial

MOST_LEVELS = 1000  # bounds a table of two columns at a million cells
LEARNER_LEVELS = 250  # histogram learners take at most 255 categories


@dataclass(frozen=True)
class RealTables:
    train: np.ndarray
    holdout: np.ndarray
    categorical: np.ndarray  # one flag a column
    labels: tuple[pd.Index, ...]  # by code; a label unseen in training gets the next code
    common: tuple[int, ...]  # how many labels reach the smallest cell; they come first
    low: np.ndarray  # of each number in training; 0 for a category
    span: np.ndarray  # from there to the highest; 1 for a category or a constant
    means: np.ndarray  # of each number in training
    target: int  # without one in the request, the column that stands in for it

    def scaled(self, rows: np.ndarray) -> np.ndarray:
        """Numbers on the training range, 0 to 1, within reach of single precision."""
        scaled = rows - self.low
        scaled /= self.span
        return np.clip(scaled, -1e6, 1e6, out=scaled)

    def for_learner(self, rows: np.ndarray) -> np.ndarray:
        scaled = self.scaled(rows)
        return np.where(self.categorical, np.minimum(scaled, LEARNER_LEVELS), scaled)

    def levels(self, rows: np.ndarray, column: int, most: int = MOST_LEVELS) -> np.ndarray:
        """A category as whole numbers: 0 if missing, then the common labels, then all the rest.

        No file may hold a rare label, so a candidate is not marked down for pooling them.
        """
        codes = np.minimum(rows[:, column], min(self.common[column], most))
        return np.nan_to_num(codes + 1).astype(np.int64)

    def quantile_levels(self, rows: np.ndarray, column: int, bins: int, most: int) -> np.ndarray:
        """Like `levels`, with a number cut into equally filled bins of the training rows."""
        if self.categorical[column]:
            return self.levels(rows, column, most)
        known = present(self.train[:, column])
        cuts = np.arange(1, bins) / bins
        edges = np.unique(np.quantile(known, cuts, method="lower")) if len(known) else known
        return binned(rows[:, column], edges, right=True)


def real_tables(split: Split) -> RealTables:
    columns = split.schema.columns
    holders = [_holders(split, column) for column in columns]
    labels = tuple(patients.index for patients in holders)
    train = as_values(split.train, columns, labels)
    (low, means), span = np.zeros((2, len(columns))), np.ones(len(columns))
    for index, column in enumerate(columns):
        known = present(train[:, index])
        if len(known) and not column.is_categorical:
            low[index], span[index], means[index] = known.min(), np.ptp(known) or 1, known.mean()
    return RealTables(
        train=train,
        holdout=as_values(split.holdout, columns, labels),
        categorical=np.array([column.is_categorical for column in columns]),
        labels=labels,
        common=tuple(int((patients >= split.smallest_cell).sum()) for patients in holders),
        low=low,
        span=span,
        means=means,
        target=split.schema.names.index(split.schema.focus),
    )


def tables(trial: Trial) -> tuple[RealTables, np.ndarray]:
    """The real tables and the candidate's matrix, each encoded once."""
    return trial.split.cached(real_tables), trial.cached(_synthetic)


def present(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]


def binned(values: np.ndarray, edges: np.ndarray, right: bool = False) -> np.ndarray:
    """0 if missing, otherwise the bin's number from 1. The outer bins are open."""
    return np.where(np.isnan(values), 0, np.digitize(values, edges, right=right) + 1)


def crosstab(first: np.ndarray, second: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return np.bincount(first * shape[1] + second, minlength=shape[0] * shape[1]).reshape(shape)


def pick(rows: int, most: int, seed: int) -> np.ndarray:
    """The positions of a seeded sample, or of all rows where there are few enough."""
    if rows <= most:
        return np.arange(rows)
    return np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))


def sampled(most: int, *sizes: int) -> int | None:
    """What to state as `sampled_rows` after cutting tables of these sizes to `most`."""
    return most if max(sizes) > most else None


def library_seed(split: Split) -> int:
    return split.seed % 2**31


def _synthetic(trial: Trial) -> np.ndarray:
    split = trial.split
    real = split.cached(real_tables)
    if trial.rows is split.train:
        return real.train
    if trial.rows.empty:
        raise NotApplicable("The candidate has no rows.")
    return as_values(trial.uncapped, split.schema.columns, real.labels)


def _holders(split: Split, column: Column) -> pd.Series:
    """How many training patients hold each label, most first."""
    if not column.is_categorical:
        return pd.Series(dtype=int)
    patients = pd.Series(split.train_patients).groupby(split.train[column.name].to_numpy())
    return patients.nunique().sort_values(ascending=False, kind="stable")
