"""The tables of one timeline, with their rows as events in one numbering."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import as_numbers
from gatekeeper.cohort.cohort import OWNER, PATIENT, Layout
from gatekeeper.core.history_rules import Step
from gatekeeper.core.request import MAIN_TABLE
from gatekeeper.synthesis.models.events.codes import FEW_KINDS
from gatekeeper.synthesis.models.events.examples import holders
from gatekeeper.synthesis.models.events.fields import Field, field_of
from gatekeeper.synthesis.models.events.row_model import RowCoding, row_coding
from gatekeeper.synthesis.models.events.state import END, WATCHED_EVENTS, State

_MOST_SERIES = 200


@dataclass(frozen=True, eq=False)
class Track:
    """One table on a timeline."""

    table: Layout
    kind: Field | None
    coding: RowCoding
    events: np.ndarray  # by kind
    series: np.ndarray  # kinds × columns

    @property
    def interval(self) -> Step | None:
        """The rule, if any, by which a row begins only when the one before has ended."""
        ends = [
            f.column.name
            for f, own in zip(self.coding.fields, self.coding.follows_time, strict=True)
            if own
        ]
        steps = (rule for rule in self.table.history_rules if isinstance(rule, Step))
        return next((r for r in steps if r.column == self.table.time and r.previous in ends), None)

    def note(
        self,
        state: State,
        owners: np.ndarray,
        kinds: np.ndarray,
        values: np.ndarray,
        scores: np.ndarray,
    ) -> None:
        state.note_values(owners, self.series[kinds], values, scores)
        if self.interval:
            names = [field.column.name for field in self.coding.fields]
            state.note_durations(owners, values[:, names.index(str(self.interval.previous))])

    def kinds(self, rows: pd.DataFrame) -> np.ndarray:
        return _kinds(self.kind, rows)

    def counts(self, rows: pd.DataFrame) -> np.ndarray:
        """By event, its patients and its rows. The table has its timeline to itself."""
        events, size = self.events[self.kinds(rows)], len(self.events) + 1
        patients = rows[PATIENT].to_numpy()
        return np.array([holders(events, patients, size), np.bincount(events, minlength=size)])

    def times(self, rows: pd.DataFrame) -> np.ndarray:
        """Rows without a time are visits of one row each, in the order given."""
        if self.table.time:
            return as_numbers(rows[self.table.time])
        return rows.groupby(OWNER).cumcount().to_numpy(dtype=float)

    def recall_first_rows(self, state: State, owners: pd.DataFrame) -> None:
        """A patient's own row is their first visit, from which the later ones carry on."""
        if self.table.name == MAIN_TABLE:
            kinds = self.kinds(owners)
            times = as_numbers(owners[self.table.time]) if self.table.time else np.zeros(len(kinds))
            values = self.coding.encode(owners, times)
            scores = self.coding.scores(values, kinds)
            self.note(state, np.arange(len(owners)), kinds, values, scores)


@dataclass(frozen=True, eq=False)
class Tracks:
    tracks: tuple[Track, ...]
    track_of: np.ndarray  # by event; -1 for END
    kind_of: np.ndarray
    series: int
    plan_of: np.ndarray  # by event, the planned count that it goes into; -1 for END

    @property
    def have_many_kinds(self) -> bool:
        return any(len(track.events) > FEW_KINDS + 1 for track in self.tracks)

    @property
    def interval(self) -> Step | None:
        """A table of intervals shares its timeline with no other."""
        return self.tracks[0].interval


def lay_out(tables: list[Layout], rows: list[pd.DataFrame], cell: int) -> Tracks:
    """Events and series are numbered from the commonest down."""
    kind_fields, codings, counts = [], [], []
    for table, frame in zip(tables, rows, strict=True):
        schema, patients = table.table_schema, frame[PATIENT].to_numpy()
        kind = None
        if table.kind:
            kind = field_of(schema.column(table.kind), frame[table.kind], patients, patients, cell)
        kinds = _kinds(kind, frame)
        columns = [schema.column(name) for name in table.varying]
        time = schema.column(table.time) if table.time else None
        kind_fields.append(kind)
        steps = (r for r in table.history_rules if isinstance(r, Step) and r.column == table.time)
        ends = [rule.previous for rule in steps if rule.previous and not frame[OWNER].is_unique]
        codings.append(row_coding(columns, frame, time, kinds, patients, cell, ends))
        counts.append(np.bincount(kinds, minlength=frame[table.kind].nunique() + 1 if kind else 1))
    track_of = np.repeat(np.arange(len(tables)), [len(count) for count in counts])
    kind_of = np.concatenate([np.arange(len(count)) for count in counts])
    order = np.argsort(-np.concatenate(counts), kind="stable")
    events = np.argsort(order) + END + 1
    widths = np.array([len(coding.fields) for coding in codings])[track_of]
    firsts = (np.cumsum(widths[order]) - widths[order])[np.argsort(order)]
    series = int(min(widths.sum(), _MOST_SERIES))
    tracks = tuple(
        Track(
            table,
            kind,
            coding,
            events[track_of == place],
            np.minimum(firsts[track_of == place, None] + np.arange(len(coding.fields)), series),
        )
        for place, (table, kind, coding) in enumerate(
            zip(tables, kind_fields, codings, strict=True)
        )
    )
    # The commonest events are each counted apart, and the others by their table.
    apart = (events <= WATCHED_EVENTS) & (np.concatenate(counts) > 0)
    apart &= max(map(len, counts)) <= FEW_KINDS + 1
    plan_of = pd.factorize(np.where(apart, -events, track_of)[order])[0]
    track_of, plan_of = np.append(-1, track_of[order]), np.append(-1, plan_of)
    return Tracks(tracks, track_of, np.append(0, kind_of[order]), series, plan_of)


def _kinds(kind: Field | None, rows: pd.DataFrame) -> np.ndarray:
    return kind.encode(rows[kind.column.name]).astype(int) if kind else np.zeros(len(rows), int)
