"""A column of numbers as normal scores, and back, without keeping any one patient's value."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from gatekeeper.cohort.clean import decimals_of
from gatekeeper.synthesis.models.events.examples import by_group, holders, reached_by

_MOST_KNOTS = 400
_NEARLY_ALL = 0.98
_FEW_VALUES, _LARGE_SHARE = 20, 0.03  # in a column, and of a value: these are never smoothed


Knots = tuple[np.ndarray, np.ndarray, float]  # ranks, values, and the step of their grid or 0


class NumberScale:
    """For each kind of row, a quantile function: flat at common values, and straight between.

    The kinds lie side by side on one axis, so that rows of any kinds take one interpolation.
    """

    def __init__(self, knots: dict[int, Knots]) -> None:
        # A further place stands for the kinds that have no scale.
        self.steps, self._lows, self._spans = np.full((3, max(knots) + 2), np.nan)
        for kind, (_, values, step) in knots.items():
            self.steps[kind], self._lows[kind] = step, values[0]
            self._spans[kind] = np.ptp(values) or 1
        kinds = np.concatenate([np.full(len(ranks), kind) for kind, (ranks, _, _) in knots.items()])
        ranks, self._values = (np.concatenate([k[part] for k in knots.values()]) for part in (0, 1))
        self._ranks = 2 * kinds + ranks
        self._places = 2 * kinds + (self._values - self._lows[kinds]) / self._spans[kinds]
        self._tops = np.zeros(len(self.steps))
        self._tops[kinds] = self._places

    def scores(
        self, numbers: np.ndarray, within: np.ndarray | float = 0.5, kinds: np.ndarray | int = 0
    ) -> np.ndarray:
        """`within` places a number among those that equal it, from 0 to 1."""
        kinds = np.minimum(kinds, len(self.steps) - 1)
        places = 2 * kinds + (numbers - self._lows[kinds]) / self._spans[kinds]
        reach = np.maximum(self.steps[kinds] / 2 / self._spans[kinds], 1e-10)
        ranks = []
        for place in (places - reach, places + reach):
            rank = np.interp(place, self._places, self._ranks) - 2 * kinds
            ranks.append(
                np.where(place < 2 * kinds, 0, np.where(place > self._tops[kinds], 1, rank))
            )
        scores = ndtri(np.clip(ranks[0] + within * (ranks[1] - ranks[0]), 5e-4, 1 - 5e-4))
        return np.where(np.isnan(places), np.nan, scores)

    def numbers(self, scores: np.ndarray, kinds: np.ndarray | int = 0) -> np.ndarray:
        kinds = np.minimum(kinds, len(self.steps) - 1)
        ranks = 2 * kinds + np.clip(ndtr(scores), 1e-9, 1 - 1e-9)
        numbers, steps = np.interp(ranks, self._ranks, self._values), self.steps[kinds]
        on_grid = np.round(np.rint(numbers / np.where(steps == 0, 1, steps)) * steps, 12)
        return np.where(steps == 0, numbers, on_grid)


def fit_scale(
    numbers: np.ndarray, patients: np.ndarray, cell: int, kinds: np.ndarray | None = None
) -> NumberScale | None:
    """None if too few patients have a value. Its ends are figures that `cell` patients reach."""
    groups = by_group(np.zeros(len(numbers), int) if kinds is None else kinds)
    knots = {
        k: found for k, rows in groups if (found := _knots(numbers[rows], patients[rows], cell))
    }
    return NumberScale(knots) if knots else None


def _knots(numbers: np.ndarray, patients: np.ndarray, cell: int) -> Knots | None:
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
    common &= _stands_out(distinct, held, step) | (weights >= _LARGE_SHARE * weights.sum())
    if weights[common].sum() >= _NEARLY_ALL * weights.sum():
        cuts = np.cumsum([0, *weights[common]]) / weights[common].sum()
        return np.repeat(cuts, 2)[1:-1], np.repeat(distinct[common], 2), step
    cuts = np.cumsum(np.append(0, weights)) / weights.sum()
    # Closer in the tails, where a straight line would stray most.
    count = min(held.sum() // (2 * cell), len(pd.unique(patients)) ** 0.5, _MOST_KNOTS)
    reach = -ndtri(min(2 * cell / held.sum(), 0.5))
    even = np.concatenate([[0], ndtr(np.linspace(-reach, reach, max(int(count) - 2, 0))), [1]])
    at_even = np.searchsorted(cuts[1:-1], even, side="right")
    # Between rare values only every so many is a knot, and it is moved towards its neighbour.
    between = np.interp(even, (cuts[:-1] + cuts[1:]) / 2, distinct)[~common[at_even]]
    ranks = np.concatenate([even[~common[at_even]], cuts[:-1][common], cuts[1:][common]])
    values = np.concatenate([between, distinct[common], distinct[common]])
    return np.sort(ranks), np.sort(values), step


def _stands_out(distinct: np.ndarray, held: np.ndarray, step: float) -> np.ndarray:
    """Flag the values that clearly more patients have than the grid around them explains.

    The others are smoothed. Their chance ups and downs would trace the patients behind them.
    """
    if len(distinct) <= _FEW_VALUES or not step:
        return np.full(len(distinct), True)
    places, before = np.arange(len(distinct)), np.append(0, np.cumsum(held))
    low, high = (np.clip(places + by, 0, len(distinct) - 1) for by in (-4, 4))
    expected = (before[high + 1] - before[low]) / ((distinct[high] - distinct[low]) / step + 1)
    return np.asarray(held > expected + 3.5 * np.sqrt(expected))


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
