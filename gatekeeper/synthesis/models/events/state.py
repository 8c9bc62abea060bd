"""All that is remembered of each history so far. Real and drawn histories pass through it alike.

The owners of one lane, such as a patient's stays, are walked one after another and share a memory.
"""

from dataclasses import dataclass

import numpy as np

from gatekeeper.synthesis.models.events.codes import MOST_CODES

END = 0  # the event that closes a visit
_OPEN_ENDED = 4  # planned rows of a kind, from which on the plan is a guide and no limit
WATCHED_EVENTS, WATCHED_SERIES = 20, 12  # the commonest, which every model is told about


@dataclass(frozen=True, eq=False)
class Outlook:
    """By owner, what is settled before the first visit. Times are in steps from its origin."""

    context: np.ndarray  # features
    lanes: np.ndarray  # ascending
    origins: np.ndarray
    visits: np.ndarray
    earliest: np.ndarray
    latest: np.ndarray
    end: np.ndarray  # of follow-up, which may lie after the last visit
    landmark: np.ndarray  # NaN for an owner who has no visit on it
    rows: np.ndarray  # owners × planned counts, as `Tracks.plan_of` numbers them


class State:
    """An event is a kind of row of one table. A series is one column in the rows of one event."""

    def __init__(self, outlook: Outlook, plan_of: np.ndarray, series: int, step: float) -> None:
        owners, lanes = len(outlook.visits), outlook.lanes.max(initial=0) + 1
        self._plan_of, self._to_come = plan_of, outlook.rows.copy()
        self.outlook, self.step, self._lanes = outlook, step, outlook.lanes
        # By owner:
        self.time = np.full(owners, np.nan)
        self.free = np.full(owners, np.nan)  # from when on the next visit may begin
        self.begun = np.zeros(owners, int)  # visits
        self.previous = np.zeros(owners, int)  # the last event, or END between visits
        self.in_visit = np.zeros(owners, int)
        self._first, self._row_before = np.full((2, owners), np.nan)
        self._gaps = np.full((owners, 2), np.nan)
        # By lane:
        self._opener = np.zeros(lanes, int)  # the first event of the last visit
        self._visits = np.zeros(lanes, np.int32)
        self._last_visits = np.zeros((lanes, min(len(plan_of), MOST_CODES)), np.int32)  # by event
        watched = min(len(plan_of) - 1, WATCHED_EVENTS)
        self._counts = np.zeros((lanes, watched), np.float32)
        self._seen = np.full((lanes, watched), np.nan)
        # A further slot takes the series that are too rare to be remembered, and stays empty.
        self._series, self._watched = series, min(series, WATCHED_SERIES)
        self._value, self._at = np.full((2, lanes, series + 1), np.nan)
        self._score, self._mean, self._jump = np.full((3, lanes, series + 1), np.nan, np.float32)
        self._values = np.zeros((lanes, series + 1), np.float32)

    def features(self, owners: np.ndarray) -> np.ndarray:
        outlook, lanes = self.outlook, self._lanes[owners]
        time, begun, earliest = self.time[owners], self.begun[owners], outlook.earliest[owners]
        left = outlook.visits[owners] - begun
        ahead = outlook.latest[owners] - np.fmax(self.free[owners], earliest)
        spans = np.column_stack(
            [
                *(time, begun, left, ahead, ahead / (left + 0.5), time / (left + 0.5)),
                (time - self._first[owners]) / np.maximum(begun - 1, 1),
                time - earliest,
                outlook.latest[owners],
                outlook.end[owners] - time,
                outlook.landmark[owners] - time,
                self._to_come[owners],
                10 * self._to_come[owners] / (left[:, None] + 1),
                self._gaps[owners],
                self.in_visit[owners],
                self.previous[owners],
                self._visits[lanes],
                self._counts[lanes],
                self._now(owners)[:, None] - self._seen[lanes],
            ]
        ).astype(np.float32)
        recent = (part[lanes, : self._watched] for part in (self._score, self._mean))
        return np.hstack([outlook.context[owners], np.arcsinh(spans), *recent])

    def setting(self, owners: np.ndarray) -> np.ndarray:
        """What the next event follows: the one before or, at the start, the last visit's first.

        A visit on the landmark starts in a way of its own.
        """
        previous, events = self.previous[owners], len(self._plan_of)
        on_landmark = self.time[owners] == self.outlook.landmark[owners]
        opener = np.where(on_landmark, events, self._opener[self._lanes[owners]])
        return np.where(previous == END, events + opener, previous)

    def as_planned(self, owners: np.ndarray, events: np.ndarray) -> np.ndarray:
        """Replace each event that its owner's plan has no more of: by the END or, where a visit
        begins, by the event of which most are still to come, or else by the commonest."""
        if not self._to_come.size:
            return events
        to_come = self._to_come[owners]
        to_come = np.where(self.outlook.rows[owners] >= _OPEN_ENDED, to_come.clip(0.5), to_come)
        each, previous = np.arange(len(owners)), self.previous[owners]
        spent = (events != END) & (to_come[each, self._plan_of[events]] <= 0)
        # A visit that began beyond the plan goes on as such visits do.
        spent &= (previous == END) | (to_come[each, self._plan_of[previous]] >= 0)
        commonest = np.unique(self._plan_of, return_index=True)[1][1:]
        due = commonest[to_come.clip(0).argmax(axis=1)]
        return np.where(spent, np.where(previous == END, due, END), events)

    def recency(self, owners: np.ndarray) -> np.ndarray:
        """Owners × events: 0 if it never came, and then 1 for an earlier owner, 2 for this owner,
        3 for the last visit and 4 for this one."""
        lanes = self._lanes[owners]
        last, now = self._last_visits[lanes], self._visits[lanes]
        recency, (rows, events) = np.zeros(last.shape, np.int8), np.nonzero(last)
        ago = now[rows] - last[rows, events]
        recency[rows, events] = np.where(ago < 2, 4 - ago, 1 + (ago < self.begun[owners][rows]))
        return recency

    def recall(self, owners: np.ndarray, series: np.ndarray) -> np.ndarray:
        """Rows × columns × the last value, the time since, its score, the mean score, the mean
        change of the score, the count, and the first cell of the row just before in this visit."""
        at = (self._lanes[owners, None], series)
        since = (self._now(owners)[:, None] - self._at[at]) * self.step
        scores = (part[at] for part in (self._score, self._mean, self._jump))
        parts = (self._value[at], since, *scores, self._values[at])
        before = np.broadcast_to(self._row_before[owners, None], series.shape)
        return np.stack([*parts, before], axis=-1)

    def begin_visit(self, owners: np.ndarray, times: np.ndarray) -> None:
        self._gaps[owners] = np.column_stack([times - self.time[owners], self._gaps[owners, 0]])
        self._first[owners] = np.fmin(self._first[owners], times)
        self.time[owners], self.free[owners], self._row_before[owners] = times, times, np.nan
        self.begun[owners] += 1
        self._visits[self._lanes[owners]] += 1

    def note_durations(self, owners: np.ndarray, durations: np.ndarray) -> None:
        """Of rows that last, in the time column's unit. A patient's own row lies at the origin."""
        steps = np.ceil(np.fmax(durations, 0) / self.step - 1e-6)
        self.free[owners] = np.nan_to_num(self.time[owners]) + steps

    def note_events(self, owners: np.ndarray, events: np.ndarray) -> None:
        lanes, opening, real = self._lanes[owners], self.previous[owners] == END, events != END
        self._opener[lanes[opening]] = events[opening]
        self.previous[owners] = events
        self.in_visit[owners] = np.where(real, self.in_visit[owners] + 1, 0)
        if self._to_come.size:
            self._to_come[owners[real], self._plan_of[events[real]]] -= 1
        places = np.minimum(events[real], MOST_CODES - 1)
        self._last_visits[lanes[real], places] = self._visits[lanes[real]]
        watched = real & (events <= self._counts.shape[1])
        at = (lanes[watched], events[watched] - 1)
        self._counts[at] += 1
        self._seen[at] = self._now(owners[watched])

    def note_values(
        self, owners: np.ndarray, series: np.ndarray, values: np.ndarray, scores: np.ndarray
    ) -> None:
        """Rows × columns. A missing value leaves the last one standing."""
        self._row_before[owners] = values[:, 0] if values.shape[1] else np.nan
        known = ~np.isnan(values) & (series < self._series)
        whose = np.broadcast_to(owners[:, None], series.shape)[known]
        at = (self._lanes[whose], series[known])
        jump, mean = np.abs(scores[known] - self._score[at]), np.nan_to_num(self._jump[at])
        self._jump[at] = mean + (jump - mean) / self._values[at].clip(1)
        self._values[at] += 1
        mean = np.nan_to_num(self._mean[at])
        self._mean[at] = mean + (np.nan_to_num(scores[known]) - mean) / self._values[at]
        self._value[at], self._score[at] = values[known], scores[known]
        self._at[at] = self._now(whose)

    def _now(self, owners: np.ndarray) -> np.ndarray:
        """On the clock that a lane's owners share. Before the first visit, it is the origin."""
        times = self.time[owners]
        return np.where(np.isnan(times), 0, times) + self.outlook.origins[owners]
