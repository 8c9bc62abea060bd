"""A column of numbers as normal scores, and back, without keeping any one patient's value."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from gatekeeper.cohort.clean import decimals_of
from gatekeeper.synthesis.models.events.examples import holders, reached_by

_MOST_KNOTS = 400
_NEARLY_ALL = 0.98


@dataclass(frozen=True, eq=False)
class NumberScale:
    """A quantile function that is flat at common values and straight between them."""

    ranks: np.ndarray
    values: np.ndarray
    step: float  # of the grid that the values lie on, or 0

    def scores(self, numbers: np.ndarray, within: np.ndarray | float = 0.5) -> np.ndarray:
        """`within` places a number among those that equal it, from 0 to 1."""
        reach = self.step / 2 or 1e-9 * np.abs(numbers) + 1e-12
        low, high = (np.interp(numbers + d, self.values, self.ranks) for d in (-reach, reach))
        return ndtri(np.clip(low + within * (high - low), 5e-4, 1 - 5e-4))

    def numbers(self, scores: np.ndarray) -> np.ndarray:
        numbers = np.interp(ndtr(scores), self.ranks, self.values)
        if not self.step:
            return numbers
        return np.round(np.rint(numbers / self.step) * self.step, 12)


def fit_scale(numbers: np.ndarray, patients: np.ndarray, cell: int) -> NumberScale | None:
    """None if too few patients have a value. Its ends are figures that `cell` patients reach."""
    known = ~np.isnan(numbers)
    numbers, patients = numbers[known], patients[known]
    if len(pd.unique(patients)) < cell:
        return None
    low, high = -reached_by(-numbers, patients, cell), reached_by(numbers, patients, cell)
    step = grid_of(numbers, patients, cell)
    numbers = np.clip(numbers, min(low, high), max(low, high))
    distinct, codes = np.unique(numbers, return_inverse=True)
    counts, held = np.bincount(codes), holders(codes, patients, len(distinct))
    # A value of a few patients weighs once for each of them, however often they repeat it.
    weights = np.where(held >= cell, counts, held)
    common = (held >= cell) & (weights >= weights.sum() / (4 * _MOST_KNOTS))
    if weights[common].sum() >= _NEARLY_ALL * weights.sum():
        cuts = np.cumsum([0, *weights[common]]) / weights[common].sum()
        return NumberScale(np.repeat(cuts, 2)[1:-1], np.repeat(distinct[common], 2), step)
    cuts = np.cumsum(np.append(0, weights)) / weights.sum()
    even = np.linspace(0, 1, int(np.clip(held.sum() // (2 * cell), 2, _MOST_KNOTS)))
    at_even = np.searchsorted(cuts[1:-1], even, side="right")
    # Between rare values only every so many is a knot, and it is moved towards its neighbour.
    between = np.interp(even, (cuts[:-1] + cuts[1:]) / 2, distinct)[~common[at_even]]
    ranks = np.concatenate([even[~common[at_even]], cuts[:-1][common], cuts[1:][common]])
    values = np.concatenate([between, distinct[common], distinct[common]])
    return NumberScale(np.sort(ranks), np.sort(values), step)


def grid_of(numbers: np.ndarray, patients: np.ndarray, cell: int) -> float:
    """The widest step of which nearly all the numbers are multiples, or 0."""
    decimals = decimals_of(numbers, patients, cell)
    if decimals is None or decimals > 6 or np.abs(numbers).max() * 10**decimals > 2**52:
        return 0.0
    whole = np.rint(numbers * 10**decimals).astype(np.int64)
    usual = pd.Series(whole[whole != 0]).value_counts().index[:20].to_numpy(dtype=np.int64)
    for step in np.unique(np.gcd.accumulate(np.abs(usual)))[::-1]:
        on_grid = whole[whole != 0] % step == 0
        if on_grid.mean() >= _NEARLY_ALL:
            return float(step) / 10**decimals
    return 1 / 10**decimals
