"""One number's distribution, smoothed so that it holds no single patient's value.

The number line is cut into segments. A segment is either a point mass, which many patients share,
or a stretch over which values are spread evenly. A value's score is the standard normal quantile
of its rank, so skew and magnitude never reach a model.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import ndtr, ndtri

_EDGE = 1e-7  # keeps scores finite
_FEW_VALUES, _MOST_GRADES = 8, 20
_VERY_COMMON = 0.08  # of the rows; such a value often goes with another column's
_DEGREES = (3, 6, 12, 24)
_CLEAR = 3.5  # standard errors
_NEAR = 0.9  # Kolmogorov's distance, times √patients


@dataclass(frozen=True)
class Grid:
    """The precision in which a column is written: whole days, two decimals, thousands."""

    unit: float = 1.0
    decimals: int | None = None  # None is full floating-point precision

    @property
    def step(self) -> float:
        return 0.0 if self.decimals is None else self.unit * 10.0**-self.decimals

    def round(self, values: np.ndarray) -> np.ndarray:
        if self.decimals is None:
            return values
        return np.round(values / self.unit, self.decimals) * self.unit + 0.0  # no minus zero


def find_grid(values: np.ndarray, *, temporal: bool) -> Grid:
    """The coarsest grid on which all values lie. Dates are in seconds."""
    distinct = np.unique(values[~np.isnan(values)])
    if temporal:
        grids = [Grid(unit, 0) for unit in (86_400, 3_600, 60, 1)]
    else:
        grids = [Grid(1, decimals) for decimals in range(-3, 16)]
    with np.errstate(over="ignore"):
        return next((g for g in grids if np.array_equal(g.round(distinct), distinct)), Grid())


@dataclass(frozen=True, eq=False)
class Scale:
    lows: np.ndarray  # a point mass has low == high
    highs: np.ndarray
    cuts: np.ndarray  # the share of rows before each segment, and 1
    smooth_cuts: np.ndarray  # the same for decoding, without the chance in the segments' sizes
    starts: np.ndarray  # the least training value of each segment, for encoding only
    grid: Grid
    spots: np.ndarray | None = None  # in a lumpy column, how many values each segment gives out

    @property
    def is_constant(self) -> bool:
        return bool(self.lows[0] == self.highs[-1])

    def encode(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Scores. Ties are spread at random over the ranks that they share."""
        segment = np.maximum(np.searchsorted(self.starts, values, side="right") - 1, 0)
        low, width = self.lows[segment], (self.highs - self.lows)[segment]
        jitter = rng.random(len(values))
        offset = values + (jitter - 0.5) * self.grid.step - low
        position = np.divide(offset, width, out=jitter, where=width > 0)
        return np.where(np.isnan(values), np.nan, score_at(self.cuts, segment, position))

    def decode(self, scores: np.ndarray) -> np.ndarray:
        cuts = self.smooth_cuts
        segment = segment_of(cuts, scores)
        position = (ndtr(scores) - cuts[segment]) / np.diff(cuts)[segment]
        position = np.clip(position, 1e-6, 1 - 1e-6)
        if self.spots is not None:
            position = (np.floor(position * self.spots[segment]) + 0.5) / self.spots[segment]
        return self.grid.round(self.lows[segment] + position * (self.highs - self.lows)[segment])

    def untied(self, scores: np.ndarray) -> np.ndarray:
        """The scores with the random spread taken out: one score for each point mass."""
        segment = segment_of(self.cuts, scores)
        tied = (self.lows == self.highs)[segment] & ~np.isnan(scores)
        return np.where(tied, score_at(self.cuts, segment, 0.5), scores)


def score_at(cuts: np.ndarray, segment: np.ndarray, position: np.ndarray | float) -> np.ndarray:
    """The normal score at a position, from 0 to 1, within each segment."""
    rank = cuts[segment] + np.clip(position, 1e-3, 1 - 1e-3) * np.diff(cuts)[segment]
    return score_of(rank)


def score_of(rank: np.ndarray) -> np.ndarray:
    return ndtri(np.clip(rank, _EDGE, 1 - _EDGE))


def segment_of(cuts: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.searchsorted(cuts[1:-1], ndtr(scores), side="right")


def cuts_of(counts: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(counts)]) / counts.sum()


def learn_scale(
    values: np.ndarray, patients: np.ndarray, grid: Grid, cell: int, smoothing: float = 1
) -> Scale:
    """Fit a scale to known values. `cell` is the fewest patients behind a point mass."""
    values = np.clip(values, *shared_range(values, patients, grid, cell))
    distinct, which, rows = np.unique(values, return_inverse=True, return_counts=True)
    pairs = np.unique(which * (patients.max() + 1) + patients)
    holders = np.bincount(pairs // (patients.max() + 1))
    # A stretch of m patients shifts by 1/m for each of them; √n balances that against detail.
    stretch = max(2 * cell, np.sqrt(holders.sum())) * smoothing
    is_point = _point_masses(distinct, holders, grid.step, cell, stretch, smoothing)
    firsts = _first_of_each_segment(holders, is_point, cell, stretch)
    lows, highs = _edges(distinct, holders, is_point, firsts, grid.step, cell)
    spots = _spots(holders, firsts, highs - lows, grid.step)
    smooth = cuts = cuts_of(np.add.reduceat(rows, firsts))
    if len(distinct) > _MOST_GRADES:
        # Halfway to the neighbours, since a lumpy column's values lie further apart than its grid.
        widths = np.add.reduceat(np.gradient(distinct), firsts)
        is_common = is_point[firsts] & (np.diff(cuts) >= _VERY_COMMON)
        smooth = _smoothed(cuts, widths, is_common, holders.sum())
    return Scale(lows, highs, cuts, smooth, distinct[firsts], grid, spots)


def shared_range(
    values: np.ndarray, patients: np.ndarray, grid: Grid, cell: int
) -> tuple[float, float]:
    """The range, with each end the mean of the `cell` most extreme patients."""
    order = np.argsort(values, kind="stable")
    ends = []
    for direction in (order, order[::-1]):
        first_rows = np.sort(np.unique(patients[direction], return_index=True)[1])[:cell]
        extreme = values[direction[first_rows]]
        ends.append(extreme[0] + np.mean(extreme - extreme[0]))  # exact when they are all equal
    low, high = np.clip(grid.round(np.sort(ends)), values.min(), values.max())
    return float(low), float(high)


def _point_masses(
    distinct: np.ndarray,
    holders: np.ndarray,
    step: float,
    cell: int,
    stretch: float,
    smoothing: float,
) -> np.ndarray:
    """Values that are common, or far commoner than their neighbours on the grid.

    Keeping every value that a handful share by chance would copy the training set's own noise.
    """
    if len(distinct) == 1:
        return np.array([True])
    if len(distinct) <= _FEW_VALUES:  # grades or codes, with nothing in between
        return holders >= cell
    index = np.arange(len(distinct))
    below, above = np.maximum(index - 4, 0), np.minimum(index + 4, len(distinct) - 1)
    total = np.concatenate([[0], np.cumsum(holders)])
    around = total[above + 1] - total[below] - holders
    expected = around * step / (distinct[above] - distinct[below])
    spike = holders > expected + 4 * np.sqrt(expected) + 2  # four Poisson standard deviations
    fewest = max(cell, 8, min(holders.sum() / 2500, 20)) * smoothing
    return (holders >= stretch) | (spike & (holders >= fewest))


def _smoothed(cuts: np.ndarray, widths: np.ndarray, kept: np.ndarray, patients: int) -> np.ndarray:
    """Return cuts under which the log density is a low polynomial in the score (Lindsey 1974).

    Every bump of a histogram tells a little about who is in it, and over many columns that adds up.
    A segment keeps its place if it is `kept`, or if it is clearly off the curve.
    """
    counts, scores = np.diff(cuts) * patients, score_of(cuts[1:] / 2 + cuts[:-1] / 2)
    best, fewest = cuts, len(counts)  # parameters
    for degree in _DEGREES:
        basis, free = legvander(scores / (np.abs(scores).max() or 1), degree), ~kept
        while (parameters := degree + 2 + (~free).sum()) < fewest:
            fitted = counts.copy()
            fitted[free] = _poisson_fit(basis[free], counts[free], widths[free])
            off = np.abs(np.sqrt(fitted) - np.sqrt(counts)) * 2  # in standard errors
            if off.max() > _CLEAR:
                free &= off < max(_CLEAR, 0.7 * off.max())
                continue
            runs = np.cumsum(~free | np.append(False, ~free[:-1]))
            fitted *= (np.bincount(runs, counts) / np.bincount(runs, fitted).clip(1e-300))[runs]
            if np.abs(cuts_of(fitted) - cuts).max() < _NEAR / np.sqrt(patients):
                best, fewest = cuts_of(fitted), parameters
            break
    return best


def _poisson_fit(basis: np.ndarray, counts: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Return the expected counts, by iteratively reweighted least squares."""
    fitted = counts
    for _ in range(6):
        working = np.log(fitted / exposure) + np.minimum(counts / fitted - 1, 2)
        weights = np.linalg.lstsq((basis.T * fitted) @ basis, (fitted * working) @ basis, 1e-12)[0]
        fitted = np.exp(np.clip(basis @ weights + np.log(exposure), -20, 20))
    return fitted


def _first_of_each_segment(
    holders: np.ndarray, is_point: np.ndarray, cell: int, stretch: float
) -> np.ndarray:
    """Stretches shorten towards both ends, or an even spread would fatten a long tail."""
    before = np.concatenate([[0], np.cumsum(holders)])
    stops = np.append(np.flatnonzero(is_point), len(holders))
    firsts, at = [], 0
    while at < len(holders):
        firsts.append(at)
        if is_point[at]:
            at += 1
            continue
        stop = stops[np.searchsorted(stops, at)]
        size = np.clip(min(before[at], (before[-1] - before[at]) / 2), 2 * cell, stretch)
        end = int(np.searchsorted(before, before[at] + size))
        at = end if end < stop and before[stop] - before[end] >= size / 2 else stop
    return np.array(firsts)


def _edges(
    distinct: np.ndarray,
    holders: np.ndarray,
    is_point: np.ndarray,
    firsts: np.ndarray,
    step: float,
    cell: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Stretches meet halfway. Beside a point mass, one of few patients fills the whole space."""
    lasts = np.append(firsts[1:], len(distinct)) - 1
    least, most, point = distinct[firsts], distinct[lasts], is_point[firsts]
    crowded = np.add.reduceat(holders, firsts) >= 2 * cell
    spacing = np.maximum((most - least) / np.maximum(lasts - firsts, 1), step / 2)
    reach = np.where(crowded, spacing, np.inf)
    halfway = most[:-1] + (least[1:] - most[:-1]) / 2
    after_point = np.maximum(most[:-1] + step / 2, (least - reach)[1:])
    before_point = np.minimum(least[1:] - step / 2, (most + reach)[:-1])
    lows = np.append(least[0] - step / 2, np.where(point[:-1], after_point, halfway))
    highs = np.append(np.where(point[1:], before_point, halfway), most[-1] + step / 2)
    return np.where(point, least, lows), np.where(point, most, highs)


def _spots(
    holders: np.ndarray, firsts: np.ndarray, widths: np.ndarray, step: float
) -> np.ndarray | None:
    """Each segment's number of distinct values, if an even spread would give far more.

    A column of tariffs or doses takes few values, and a recipient's software treats it accordingly.
    Its stretches give out as many as they held, evenly spaced and so not the patients' own.
    """
    held = np.diff(firsts, append=len(holders))
    spread = np.add.reduceat(holders, firsts).astype(float)
    if step:
        places = np.maximum(widths / step, 1)
        spread = -places * np.expm1(-spread / places)
    stretches = widths > 0
    return held if held[stretches].sum() < 0.6 * spread[stretches].sum() else None
