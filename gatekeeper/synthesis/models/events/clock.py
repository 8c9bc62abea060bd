"""When visits take place. Times are whole steps of the data's own grid, counted from an origin."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import as_numbers
from gatekeeper.synthesis.models.events.examples import Examples, Settings
from gatekeeper.synthesis.models.events.labels import LabelModel, fit_labels
from gatekeeper.synthesis.models.events.numbers import ScoreModel, fit_scores
from gatekeeper.synthesis.models.events.scale import NumberScale, fit_scale, grid_of
from gatekeeper.synthesis.models.events.state import State

_AT_END, _AT_START = 1, 2  # the ways of a visit that lies on its owner's limit


@dataclass(frozen=True)
class Axis:
    step: float = 1
    origin: str | None = None  # an owner's column, such as the admission
    usual: float = 0  # the origin of an owner who has none

    def origins(self, owners: pd.DataFrame) -> np.ndarray:
        own = as_numbers(owners[self.origin]) if self.origin else np.full(len(owners), np.nan)
        return np.rint(np.nan_to_num(own, nan=self.usual) / self.step)


def fit_axis(
    times: np.ndarray, of: np.ndarray, candidates: pd.DataFrame, patients: np.ndarray, cell: int
) -> Axis:
    """The origin is the owners' column that their visits follow most closely, if any."""
    step = grid_of(times, patients[of], cell) or 10 ** np.floor(np.log10(np.ptp(times) or 1) - 6)
    typical = pd.Series(times).groupby(of).median()

    def scatter(name: str | None) -> float:
        origins = as_numbers(candidates[name])[typical.index] if name else 0
        offsets = typical - origins
        misses = (
            (offsets - offsets.dropna().median()).abs().fillna(np.inf)
            if offsets.count()
            else [np.inf]
        )
        return float(np.quantile(misses, 0.8, method="lower")) * (1.5 if name else 1)

    origin = min([None, *candidates], key=scatter)
    usual = np.nanmedian(as_numbers(candidates[origin])) if origin else np.median(times)
    return Axis(step, origin, float(usual) if origin or np.abs(usual) > np.ptp(times) else 0)


@dataclass(frozen=True, eq=False)
class _Interval:
    scale: NumberScale
    model: ScoreModel


@dataclass(frozen=True, eq=False)
class Clock:
    way: LabelModel
    intervals: tuple[_Interval | None, _Interval | None]  # from the origin, and from the last visit
    least_gap: float | None = None  # of rows that last, from the end of one to the next

    def next_times(
        self, state: State, owners: np.ndarray, features: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Later than the last visit and within the bounds, or NaN where no time is left."""
        outlook, last = state.outlook, state.free[owners]
        first, left = np.isnan(last), outlook.visits[owners] - state.begun[owners]
        pace = max(self.intervals[1].scale.steps[0], 1) if self.intervals[1] else 1
        gap = pace if self.least_gap is None else self.least_gap
        low = np.where(first, outlook.earliest[owners], last + gap)
        end = outlook.latest[owners]
        high = np.maximum(end - pace * (left - 1), low)  # room for the visits still to come
        times, start = np.full(len(owners), np.nan), np.nan_to_num(last)
        for rows, interval in zip((first, ~first), self.intervals, strict=True):
            if interval and rows.any():
                least, most = low[rows] - start[rows], high[rows] - start[rows]
                within = (interval.scale.scores(least, 0), interval.scale.scores(most, 1))
                within[0][within[0] < -3.2], within[1][within[1] > 3.2] = -np.inf, np.inf
                drawn = np.rint(
                    interval.scale.numbers(interval.model.draw(features[rows], rng, within))
                )
                share = rng.random(len(drawn)) / left[rows]
                squeezed = least + pace * np.floor(share * (most - least + pace) / pace)
                times[rows] = start[rows] + np.where(
                    (drawn < least) | (drawn > most), squeezed, drawn
                )
        way = self.way.draw(features, _situation(last, left), rng)
        times = np.where((way == _AT_END) & (left == 1) & (low <= end), end, times)
        times = np.where((way == _AT_START) & first, low, times)
        landmark = outlook.landmark[owners]
        due = (low <= landmark) & (landmark <= end) & ((times > landmark) | (left == 1))
        times = np.where(due, landmark, times)
        return np.where(
            low <= (end if self.least_gap is None else outlook.end[owners]), times, np.nan
        )


def landmark_of(times: pd.Series, smallest_cell: int) -> float:
    """A time at which far more owners have a visit than at any other, such as an index date."""
    counts = times.value_counts()
    stands_out = len(counts) > 20 and counts.iloc[0] >= 3 * counts.iloc[2] + 4 * smallest_cell
    return float(counts.index[0]) if stands_out else np.nan


def fit_clock(
    times: np.ndarray,
    last: np.ndarray,
    left: np.ndarray,
    limits: tuple[np.ndarray, np.ndarray],
    on_landmark: np.ndarray,
    examples: Examples,
    settings: Settings,
) -> Clock:
    """Each example is a visit, with the time of the one before and the visits left before it."""
    ways = np.zeros(len(times), int)
    for way, there, among in (
        (_AT_END, times == limits[1], left == 1),
        (_AT_START, times == limits[0], np.isnan(last)),
    ):
        if len(np.unique(times)) > 20 and (there & among).sum() >= 0.02 * among.sum():
            ways[there & among] = way
    chosen = fit_labels(ways, _situation(last, left), examples, settings, offers=2)

    def interval(rows: np.ndarray) -> _Interval | None:
        ordinary = rows & (ways == 0) & ~on_landmark
        rows = ordinary if ordinary.sum() >= 4 * settings.smallest_cell else rows
        spans = (times - np.nan_to_num(last))[rows]
        scale = fit_scale(spans, examples.patients[rows], settings.smallest_cell)
        if scale is None:
            return None
        scores = scale.scores(spans, np.random.default_rng(settings.seed).random(len(spans)))
        return _Interval(scale, fit_scores(scores, examples.take(rows), settings))

    return Clock(chosen, (interval(np.isnan(last)), interval(~np.isnan(last))))


def _situation(last: np.ndarray, left: np.ndarray) -> np.ndarray:
    return 2 * np.isnan(last) + (left == 1)
