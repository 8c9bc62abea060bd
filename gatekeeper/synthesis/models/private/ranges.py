"""Where a numeric column's values lie, found without knowing their scale.

A thresholded histogram over powers of two gives a rough range. A grid over that range, narrowed
when the values crowd into a corner of it, gives the cells. Every edge comes from a public grid, so
no bound is a patient's own extreme.
"""

from dataclasses import dataclass

import numpy as np

from gatekeeper.core.schema import Domain
from gatekeeper.synthesis.models.private.noisy_histograms import NoisyHistograms

GRIDS = 3  # the most histograms that one column's range may take
FEWEST_CELLS, MOST_CELLS = 16, 128
OCTAVE_OFFSET = 1100  # makes every binary exponent positive, which frees the sign for the value's


@dataclass(frozen=True)
class RangeCells:
    """Ascending runs of whole steps, each from `first` to `last` inclusive, with noisy counts."""

    first: np.ndarray
    last: np.ndarray
    counts: np.ndarray

    def __len__(self) -> int:
        return len(self.first)

    def between(self, start: int, stop: int) -> "RangeCells":
        return RangeCells(self.first[start:stop], self.last[start:stop], self.counts[start:stop])


NO_CELLS = RangeCells(np.empty(0), np.empty(0), np.empty(0))


def locate(first: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Each value's cell. One outside the range falls into the nearest."""
    return np.maximum(np.searchsorted(first, steps, side="right") - 1, 0)


def learn_cells(
    steps: np.ndarray, declared: Domain, expected: float, histograms: NoisyHistograms
) -> RangeCells:
    """Cover about `expected` values, given like the declared bounds in whole steps."""
    low, high = declared.low, declared.high
    if low is None or high is None:
        rough = _rough_range(steps, histograms)
        if rough is None:
            return NO_CELLS
        if low is None:
            low = rough[0] if high is None else min(rough[0], high)
        if high is None:
            high = max(rough[1], low)
    size = int(np.clip(expected / (3 * histograms.sigma), FEWEST_CELLS, MOST_CELLS))
    cells = _count_grid(steps, low, high, size, histograms)
    for _ in range(GRIDS - 1):
        corner = _crowded_corner(cells, histograms)
        if corner is None:
            break
        cells = _count_grid(steps, *corner, size, histograms)
    return _top_code(cells, declared, histograms)


def _rough_range(steps: np.ndarray, histograms: NoisyHistograms) -> tuple[float, float] | None:
    octaves, _ = histograms.common(
        np.sign(steps).astype(int) * (np.frexp(steps)[1] + OCTAVE_OFFSET)
    )
    if not len(octaves):
        return None
    # One octave more on either side, for tails too thin to pass the threshold by themselves.
    start = np.ldexp(1.0, np.maximum(np.abs(octaves) - OCTAVE_OFFSET, 1) - 1)
    ends = np.sign(octaves) * np.array([np.ceil(start / 2), 4 * start - 1])
    return float(ends.min()), float(ends.max())


def _count_grid(
    steps: np.ndarray, low: float, high: float, size: int, histograms: NoisyHistograms
) -> RangeCells:
    if low > 0 and high > 16 * low and high - low >= size:  # skewed, as costs and lab values are
        edges = np.geomspace(low, high + 1, size + 1)
    else:
        edges = np.linspace(low, high + 1, size + 1)
    first = np.unique(np.clip(np.round(edges[:-1]), low, high))
    last = np.maximum(np.append(first[1:] - 1, high), first)
    return RangeCells(first, last, histograms.histogram(locate(first, steps), len(first)))


def _crowded_corner(cells: RangeCells, histograms: NoisyHistograms) -> tuple[float, float] | None:
    """The small part of a coarse grid that holds nearly everyone, if there is one."""
    full = np.flatnonzero(cells.counts >= histograms.enough())
    if not len(full):
        return None
    corner = cells.between(full[0], full[-1] + 1)
    outside = cells.counts.sum() - corner.counts.sum()
    if (
        len(corner) > len(cells) // 8
        or outside >= histograms.enough(len(cells))
        or (corner.first == corner.last).all()
    ):
        return None
    return corner.first[0], corner.last[-1]


def _top_code(cells: RangeCells, declared: Domain, histograms: NoisyHistograms) -> RangeCells:
    """Pull each undeclared end in until a full cell of patients lies at or beyond it."""
    if len(cells) == 1:
        return cells
    start = 0 if declared.low is not None else _first_safe(cells.counts, histograms)
    from_top = 0 if declared.high is not None else _first_safe(cells.counts[::-1], histograms)
    end = len(cells) - 1 - from_top
    if start >= end:
        middle = int(np.argmax(cells.counts))
        value = np.round((cells.first[[middle]] + cells.last[[middle]]) / 2)
        return RangeCells(value, value, cells.counts.sum(keepdims=True))
    kept = cells.between(start, end + 1)
    first, last, counts = kept.first.copy(), kept.last.copy(), kept.counts.copy()
    counts[0], counts[-1] = cells.counts[: start + 1].sum(), cells.counts[end:].sum()
    if declared.low is None:
        first[0] = last[0]
    if declared.high is None:
        last[-1] = first[-1]
    return RangeCells(first, last, counts)


def _first_safe(counts: np.ndarray, histograms: NoisyHistograms) -> int:
    """The first cell that ends a run, short or long, which clearly holds enough patients."""
    totals = np.concatenate([[0], np.cumsum(counts)])
    stops = np.arange(1, len(totals))
    starts = np.maximum(stops - np.array([[1], [4], [16], [len(counts)]]), 0)
    safe = (totals[stops] - totals[starts] >= histograms.enough(stops - starts)).any(axis=0)
    return int(np.argmax(safe)) if safe.any() else len(counts)
