"""What every small model of the event model learns from, and how strongly it is held back."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.core.request import Effort


@dataclass(frozen=True)
class Settings:
    smallest_cell: int
    seed: int
    events: int  # of one timeline; beyond that, a sample of patients is learnt from
    rows: int  # for one booster
    rounds: int
    learning_rate: float
    leaves: int
    leaf_rows: int
    caution: int  # times the smallest cell that a label needs

    def fewest_holders(self, patients: np.ndarray) -> int:
        """Return how many of these patients must have a label, or a pair, for it to be learnt."""
        cell = self.smallest_cell
        return int(np.clip(len(pd.unique(patients)) // 25, cell, self.caution * cell))

    def sampled(self, patients: np.ndarray) -> np.ndarray:
        """Flag about `events` of these rows at most: all those of a sample of their patients."""
        chances = np.random.default_rng(self.seed).random(patients.max() + 1)
        return np.asarray(chances[patients] * len(patients) < self.events)

    def parameters(self, objective: str, rows: int) -> dict[str, object]:
        return {
            "objective": objective,
            "learning_rate": self.learning_rate,
            "num_leaves": int(np.clip(rows // 400, 4, self.leaves)),
            "min_data_in_leaf": self.leaf_rows,
            "lambda_l2": 1,
            "max_delta_step": 3,
            "max_bin": 63,
            "bin_construct_sample_cnt": 5000,
            "force_col_wise": True,
            "deterministic": True,
            "num_threads": 1,
            "seed": self.seed % 2**31,
            "verbosity": -1,
        }


def settings_for(effort: Effort, regularisation: int, smallest_cell: int, seed: int) -> Settings:
    events, rows, rounds, rate = {
        "quick": (150_000, 20_000, 25, 0.35),
        "standard": (600_000, 120_000, 100, 0.15),
        "full": (1_500_000, 200_000, 200, 0.1),
    }[effort]
    leaves, times = ((24, 1), (12, 3), (6, 8))[min(regularisation, 2)]
    leaf_rows = max(30, 6 * smallest_cell) * times
    return Settings(smallest_cell, seed, events, rows, rounds, rate, leaves, leaf_rows, times)


@dataclass(frozen=True, eq=False)
class Examples:
    features: np.ndarray
    patients: np.ndarray

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(self.features[rows], self.patients[rows])


def holders(codes: np.ndarray, patients: np.ndarray, size: int) -> np.ndarray:
    """For each code, the number of patients who have it."""
    pairs = pd.unique(patients.astype(np.int64) * size + codes)
    return np.bincount(pairs % size, minlength=size)


def reached_by(values: np.ndarray, patients: np.ndarray, count: int) -> float:
    """The highest figure that so many patients reach, or all of them if they are fewer."""
    tops = np.sort(pd.Series(values).groupby(patients).max().to_numpy())
    return float(tops[-min(count, len(tops))])


def bounded(patients: np.ndarray, smallest_cell: int, rng: np.random.Generator) -> np.ndarray:
    """Which rows to learn from, so that no patient has more than the busiest 2% all have."""
    counts = np.bincount(patients)
    ranked = np.sort(counts[counts > 0])[::-1]
    if not len(ranked):
        return np.zeros(0, bool)
    most = ranked[min(max(2 * smallest_cell, len(ranked) // 50), len(ranked)) - 1]
    order = rng.permutation(len(patients))
    kept = np.empty(len(patients), bool)
    kept[order] = pd.Series(order).groupby(patients[order]).cumcount() < most
    return kept


def by_group(groups: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each group with the positions of its rows."""
    order = np.argsort(groups, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    return [(int(groups[rows[0]]), rows) for rows in parts if len(rows)]
