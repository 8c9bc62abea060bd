"""All that is remembered of each history so far. Real and drawn histories pass through it alike."""

from dataclasses import dataclass

import numpy as np

END = 0  # the event that closes a visit
WATCHED_EVENTS, WATCHED_SERIES = 20, 12  # the commonest, which every model is told about


@dataclass(frozen=True, eq=False)
class Outlook:
    """By owner, what is settled before the first visit. Times are in steps from its origin."""

    context: np.ndarray  # features
    visits: np.ndarray
    earliest: np.ndarray
    latest: np.ndarray
    end: np.ndarray  # of follow-up, which may lie after the last visit
    landmark: np.ndarray  # NaN for an owner who has no visit on it
    rows: np.ndarray  # owners × tables: how many are planned, where several share the timeline


class State:
    """An event is a kind of row of one table. A series is one column in the rows of one event."""

    def __init__(self, outlook: Outlook, table_of: np.ndarray, series: int, step: float) -> None:
        owners, events = len(outlook.visits), len(table_of) - 1
        self._table_of, self._to_come = table_of, outlook.rows.copy()
        self.outlook, self.step = outlook, step
        self.time = np.full(owners, np.nan)
        self.free = np.full(owners, np.nan)  # from when on the next visit may begin
        self.begun = np.zeros(owners, int)  # visits
        self.previous = np.zeros(owners, int)  # the last event, or END between visits
        self.opener = np.zeros(owners, int)  # the first event of the last visit
        self.in_visit = np.zeros(owners, int)
        self._first, self._row_before = np.full((2, owners), np.nan)
        self._gaps = np.full((owners, 2), np.nan)
        watched = min(events, WATCHED_EVENTS)
        self._counts = np.zeros((owners, watched), np.float32)
        self._seen = np.full((owners, watched), np.nan)
        # A further slot takes the series that are too rare to be remembered, and stays empty.
        self._series, self._watched = series, min(series, WATCHED_SERIES)
        self._value, self._at = np.full((2, owners, series + 1), np.nan)
        self._score, self._mean = np.full((2, owners, series + 1), np.nan, np.float32)
        self._values = np.zeros((owners, series + 1), np.float32)

    def features(self, owners: np.ndarray) -> np.ndarray:
        time, begun = self.time[owners], self.begun[owners]
        left = self.outlook.visits[owners] - begun
        ahead = self.outlook.latest[owners] - np.fmax(
            self.free[owners], self.outlook.earliest[owners]
        )
        spans = np.column_stack(
            [
                *(time, begun, left, ahead, ahead / (left + 0.5), time / (left + 0.5)),
                (time - self._first[owners]) / np.maximum(begun - 1, 1),
                self.outlook.latest[owners],
                self.outlook.end[owners] - time,
                self.outlook.landmark[owners] - time,
                self._to_come[owners],
                10 * self._to_come[owners] / (left[:, None] + 1),
                self._gaps[owners],
                self.in_visit[owners],
                self.previous[owners],
                self._counts[owners],
                time[:, None] - self._seen[owners],
            ]
        ).astype(np.float32)
        recent = (part[owners, : self._watched] for part in (self._score, self._mean))
        return np.hstack([self.outlook.context[owners], np.arcsinh(spans), *recent])

    def recall(self, owners: np.ndarray, series: np.ndarray) -> np.ndarray:
        """Rows × columns × the last value, the time since, its score, the mean score, the count,
        and the first cell of the row just before in this visit."""
        at = (owners[:, None], series)
        since = (self.time[owners, None] - self._at[at]) * self.step
        parts = (self._value[at], since, self._score[at], self._mean[at], self._values[at])
        before = np.broadcast_to(self._row_before[owners, None], series.shape)
        return np.stack([*parts, before], axis=-1)

    def begin_visit(self, owners: np.ndarray, times: np.ndarray) -> None:
        self._gaps[owners] = np.column_stack([times - self.time[owners], self._gaps[owners, 0]])
        self._first[owners] = np.fmin(self._first[owners], times)
        self.time[owners], self._row_before[owners] = times, np.nan
        self.free[owners] = times
        self.begun[owners] += 1

    def note_durations(self, owners: np.ndarray, durations: np.ndarray) -> None:
        """Of rows that last, in the time column's unit. A patient's own row lies at the origin."""
        steps = np.ceil(np.fmax(durations, 0) / self.step - 1e-6)
        self.free[owners] = np.nan_to_num(self.time[owners]) + steps

    def note_events(self, owners: np.ndarray, events: np.ndarray) -> None:
        opening = self.previous[owners] == END
        self.opener[owners[opening]] = events[opening]
        self.previous[owners] = events
        self.in_visit[owners] = np.where(events == END, 0, self.in_visit[owners] + 1)
        if self._to_come.shape[1] > 1:
            self._to_come[owners[events != END], self._table_of[events[events != END]]] -= 1
        watched = (events != END) & (events <= self._counts.shape[1])
        at = (owners[watched], events[watched] - 1)
        self._counts[at] += 1
        self._seen[at] = self.time[at[0]]

    def note_values(
        self, owners: np.ndarray, series: np.ndarray, values: np.ndarray, scores: np.ndarray
    ) -> None:
        """Rows × columns. A gap leaves the last value standing."""
        self._row_before[owners] = values[:, 0] if values.shape[1] else np.nan
        known = ~np.isnan(values) & (series < self._series)
        at = (np.broadcast_to(owners[:, None], series.shape)[known], series[known])
        self._values[at] += 1
        mean = np.nan_to_num(self._mean[at])
        self._mean[at] = mean + (np.nan_to_num(scores[known]) - mean) / self._values[at]
        self._value[at], self._score[at] = values[known], scores[known]
        self._at[at] = np.nan_to_num(self.time[at[0]])
