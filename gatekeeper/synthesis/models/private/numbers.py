"""The levels of a number or date: its common exact values, bins for the rest, and missing.

Values are handled in whole steps: days, seconds, or the last decimal place that is in common use.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import DAY, as_numbers, from_numbers
from gatekeeper.core.schema import Column, Domain
from gatekeeper.synthesis.models.private.noisy_histograms import NoisyHistograms
from gatekeeper.synthesis.models.private.ranges import NO_CELLS, RangeCells, learn_cells, locate

DIGITS = 10  # significant digits beyond these are taken for rounding error
MOST_DECIMALS = 22  # 10²² is the largest power of ten that a float holds exactly
MOST_POINTS = 20
POINT_SHARE = 0.05  # of patients, for a value among many to get a level of its own
MOST_BINS = 10
LARGEST = 1e300


@dataclass(frozen=True)
class BinScale:
    column: Column
    decimals: int

    def to_steps(self, numbers: np.ndarray) -> np.ndarray:
        if self.column.type == "date":
            return numbers / DAY
        return np.clip(numbers, -LARGEST / self._factor, LARGEST / self._factor) * self._factor

    def from_steps(self, steps: np.ndarray) -> np.ndarray:
        return steps * DAY if self.column.type == "date" else steps / self._factor

    def whole_steps(self, numbers: np.ndarray) -> np.ndarray:
        """Round into the declared range. Adding 0.0 keeps a negative zero from showing."""
        bounds = self.declared
        low = -np.inf if bounds.low is None else bounds.low
        high = np.inf if bounds.high is None else bounds.high
        return np.clip(np.round(self.to_steps(numbers)), low, high) + 0.0

    @property
    def declared(self) -> Domain:
        """The declared bounds in whole steps, rounded inwards."""
        low, high = self.column.public.low, self.column.public.high
        if low is not None:
            low = float(np.ceil(np.round(self.to_steps(np.array(low)), 6)))
        if high is not None:
            high = float(np.floor(np.round(self.to_steps(np.array(high)), 6)))
        return Domain(low=low, high=high if low is None or high is None else max(low, high))

    @property
    def _factor(self) -> float:
        return 10.0**self.decimals


@dataclass(frozen=True)
class Numbers:
    scale: BinScale
    points: RangeCells  # exact values
    cells: RangeCells  # everything else
    levels: np.ndarray  # of the points and then the cells; a missing value is the level after these
    weights: np.ndarray
    has_missing: bool

    @property
    def domain(self) -> Domain:
        if not len(self.levels):
            return Domain(
                categories=()
            )  # how cleaning spells a column with nothing but missing values
        column = self.scale.column
        ends = np.concatenate([self.points.first, self.cells.first, self.cells.last])
        found = self.scale.from_steps(ends).tolist()
        low, high = column.public.low, column.public.high
        return Domain(
            low=min(found) if low is None else low,
            high=max(found) if high is None else high,
            decimals=None if column.is_temporal else self.scale.decimals,
        )

    def groups(self, most: int) -> np.ndarray:
        if len(self.weights) <= most:
            return np.arange(len(self.weights))
        if not self.has_missing:
            return _equal_shares(self.weights, most)
        present = _equal_shares(self.weights[:-1], most - 1)
        return np.append(present, present[-1] + 1)

    def encode(self, values: pd.Series) -> np.ndarray:
        steps = self.scale.whole_steps(as_numbers(values))
        missing = len(self.weights) - 1 if self.has_missing else int(np.argmax(self.weights))
        codes = np.full(len(steps), missing)
        if len(self.cells):
            codes = self.levels[len(self.points) + locate(self.cells.first, steps)]
        if len(self.points):
            point = locate(self.points.first, steps)
            is_point = (self.points.first[point] == steps) | (len(self.cells) == 0)
            codes = np.where(is_point, self.levels[point], codes)
        return np.where(np.isnan(steps), missing, codes)

    def decode(self, levels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        runs = _join(self.points, self.cells)
        steps = np.full(len(levels), np.nan)
        for level in np.unique(self.levels):
            rows, own = np.flatnonzero(levels == level), np.flatnonzero(self.levels == level)
            run = rng.choice(own, len(rows), p=runs.counts[own] / runs.counts[own].sum())
            offset = np.floor(rng.random(len(rows)) * (runs.last[run] - runs.first[run] + 1))
            steps[rows] = np.minimum(runs.first[run] + offset, runs.last[run])
        return from_numbers(self.scale.from_steps(steps), self.scale.column)


def learn_numbers(column: Column, values: pd.Series, histograms: NoisyHistograms) -> Numbers:
    numbers = as_numbers(values)
    scale = BinScale(column, _learn_decimals(column, numbers, histograms))
    steps = scale.whole_steps(numbers)

    common, counts = histograms.common(np.where(np.isnan(steps), np.inf, steps))
    is_missing = np.isinf(common)
    missing = counts[is_missing].sum()
    is_point = ~is_missing
    is_discrete = 0 < is_point.sum() <= MOST_POINTS and not histograms.remainder(counts)
    if not is_discrete:
        is_point &= (counts >= POINT_SHARE * histograms.patients) | (common == 0)
    order = np.argsort(common[is_point])
    points = RangeCells(common[is_point][order], common[is_point][order], counts[is_point][order])

    cells = NO_CELLS
    expected = max(histograms.patients - missing - points.counts.sum(), 0)
    if not is_discrete and (not missing or histograms.remainder(counts[is_missing | is_point])):
        rest = steps[~np.isnan(steps) & ~np.isin(steps, points.first)]
        cells = learn_cells(rest, scale.declared, expected, histograms)
        cells = replace(cells, counts=np.maximum(cells.counts, histograms.sigma / MOST_BINS))
    bins = int(np.clip(expected / (8 * histograms.sigma), 3, MOST_BINS))
    levels = _levels(points, cells, bins)
    weights = np.bincount(levels, _join(points, cells).counts)
    has_missing = bool(missing) or not len(levels)  # a column that nothing is known of stays empty
    if has_missing:
        weights = np.append(weights, max(missing, 1.0))
    return Numbers(scale, points, cells, levels, weights, has_missing)


def _learn_decimals(column: Column, numbers: np.ndarray, histograms: NoisyHistograms) -> int:
    """The most decimal places that many patients' values need."""
    if column.type != "number":
        return 0
    if column.public.decimals is not None:
        return min(column.public.decimals, MOST_DECIMALS)
    common, _ = histograms.common(_decimals_needed(numbers[np.isfinite(numbers)]))
    if len(common):
        return int(common.max())
    low, high = column.public.low, column.public.high
    if low is None or high is None or low == high:
        return 2
    return int(np.clip(3 - np.floor(np.log10(high - low)), 0, MOST_DECIMALS))


def _decimals_needed(numbers: np.ndarray) -> np.ndarray:
    sizes = np.minimum(np.abs(numbers), 10.0**DIGITS)
    needed = np.full(len(sizes), MOST_DECIMALS)
    for decimals in reversed(range(MOST_DECIMALS)):
        scaled = sizes * 10.0**decimals
        needed[np.abs(scaled - np.round(scaled)) <= scaled / 10.0**DIGITS] = decimals
    return needed


def _levels(points: RangeCells, cells: RangeCells, bins: int) -> np.ndarray:
    """Merge the cells into bins, and number the points and the bins in ascending order."""
    bin_of_cell = _equal_shares(cells.counts, bins)
    middles = np.array([np.median(cells.first[bin_of_cell == b]) for b in np.unique(bin_of_cell)])
    ranks = np.argsort(np.argsort(np.concatenate([points.first, middles])))
    return ranks[np.concatenate([np.arange(len(points)), len(points) + bin_of_cell])]


def _equal_shares(counts: np.ndarray, most: int) -> np.ndarray:
    middles = (np.cumsum(counts) - counts / 2) / max(counts.sum(), 1e-12)
    return np.unique((middles * most).astype(int), return_inverse=True)[1]


def _join(points: RangeCells, cells: RangeCells) -> RangeCells:
    return RangeCells(
        np.concatenate([points.first, cells.first]),
        np.concatenate([points.last, cells.last]),
        np.concatenate([points.counts, cells.counts]),
    )
