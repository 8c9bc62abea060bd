"""All timelines of a cohort, from the patient down: first the stays, then what happens in them."""

from collections.abc import Callable
from dataclasses import dataclass
from graphlib import TopologicalSorter

import numpy as np
import pandas as pd

from gatekeeper.cohort.cohort import OWNER, PATIENT, Cohort, Layout
from gatekeeper.cohort.linked.scope import Scope
from gatekeeper.core.history_rules import NotEmpty, Step
from gatekeeper.core.request import MAIN_TABLE
from gatekeeper.core.schema import Column
from gatekeeper.synthesis.models.events.examples import Settings
from gatekeeper.synthesis.models.events.timeline import Domains, Timeline, fit_timeline, limit_names

# Makes these tables' new rows fit for release, before any other table builds on them.
Settle = Callable[[Cohort, list[Layout]], Cohort]

_NOTED_KINDS = 6


@dataclass(frozen=True, eq=False)
class _Stage:
    tables: list[Layout]
    earlier: dict[str, list[str]]  # the same owners' tables before it, with their commonest kinds
    timeline: Timeline | None


@dataclass(frozen=True, eq=False)
class EventModel:
    empty: Cohort
    stages: tuple[_Stage, ...]

    def draw(self, patients: pd.DataFrame, settle: Settle, seed: int) -> Cohort:
        """A history for each row of a synthetic patient table."""
        rng, numbers = np.random.default_rng(seed), np.arange(len(patients))
        firsts = patients.reset_index(drop=True).assign(**{PATIENT: numbers, OWNER: numbers})
        made = Cohort(self.empty.tables, self.empty.rows | {MAIN_TABLE: firsts})
        for stage in self.stages:
            if stage.timeline:
                owners, _ = _owners(made, stage.tables, stage.earlier)
                for name, rows in stage.timeline.draw(owners, rng).items():
                    if len(rows):
                        if name == MAIN_TABLE:
                            rows = pd.concat([firsts, rows]).sort_values(OWNER, kind="stable")
                        made.rows[name] = rows[self.empty.rows[name].columns].reset_index(drop=True)
            made = settle(made, stage.tables)
        return made


def fit_events(real: Cohort, domains: Domains, settings: Settings) -> EventModel:
    """`real` has been cleaned. A patient's first row of the main table is not an event."""
    later = real.rows | {MAIN_TABLE: real.rows[MAIN_TABLE].drop(index=real.first_rows)}
    stages: list[_Stage] = []
    for tables in _timelines(real):
        owner = tables[0].owner
        earlier = {
            table.name: _commonest_kinds(table, real.rows[table.name])
            for stage in stages
            for table in stage.tables
            if table.owner == owner
        }
        owners, given = _owners(real, tables, earlier)
        rows = [later[table.name].reset_index(drop=True) for table in tables]
        rows = [
            frame.dropna(subset=table.time).reset_index(drop=True) if table.time else frame
            for table, frame in zip(tables, rows, strict=True)
        ]
        timeline = fit_timeline(tables, rows, owners, given, domains, settings)
        stages.append(_Stage(tables, earlier, timeline))
    empty = {name: rows.iloc[:0].copy() for name, rows in real.rows.items()}
    return EventModel(Cohort(real.tables, empty), tuple(stages))


def _timelines(real: Cohort) -> list[list[Layout]]:
    """Tables share a timeline if they have the same owners, and dates or else numbers as times.

    One that bounds another table, or whose rules say when or whether it has a row, has its own.
    """
    timelines: dict[object, list[Layout]] = {}
    bounding = {name for table in real.tables for name in table.needs - {table.owner, MAIN_TABLE}}
    for table in (table for table in real.drawing_order() if table.repeats):
        rules, size = table.history_rules, len(real.rows[table.name])
        outnumbered = any(
            len(real.rows[t.name]) > size for t in real.tables if t.owner == table.owner
        )
        required = outnumbered and any(isinstance(rule, NotEmpty) for rule in rules)
        spaced = any(isinstance(rule, Step) and rule.column == table.time for rule in rules)
        if table.time and not (table.name in bounding or required or spaced):
            is_dated = table.table_schema.column(table.time).is_temporal
            timelines.setdefault((table.owner, is_dated), []).append(table)
        else:
            timelines[table.name] = [table]
    places = {
        table.name: place for place, tables in enumerate(timelines.values()) for table in tables
    }
    needs = {
        place: {places.get(name, place) for table in tables for name in table.needs} - {place}
        for place, tables in enumerate(timelines.values())
    }
    return [list(timelines.values())[place] for place in TopologicalSorter(needs).static_order()]


def _commonest_kinds(table: Layout, rows: pd.DataFrame) -> list[str]:
    return list(rows[table.kind].value_counts().index[:_NOTED_KINDS]) if table.kind else []


def _owners(
    histories: Cohort, tables: list[Layout], earlier: dict[str, list[str]]
) -> tuple[pd.DataFrame, list[Column]]:
    """The owners' rows, with counts of what their other tables hold and the limits of these
    tables' times, and the columns that a model may learn from."""
    owners, ancestors = histories.owners(tables[0].owner), Scope(histories, tables[0]).ancestors
    columns = {c.name: c for table in ancestors[::-1] for c in table.table_schema.columns}
    for name, kinds in earlier.items():
        rows, kind_column = histories.rows[name], histories.table(name).kind
        for kind in (None, *kinds):
            own = rows[rows[kind_column] == kind] if kind else rows
            column = Column(name=f" {name}: rows of {kind}", type="integer")
            owners[column.name] = np.bincount(own[OWNER], minlength=len(owners)).astype(float)
            columns[column.name] = column
    for table in tables:
        (low, high), names = Scope(histories, table).time_limits(), limit_names(table)
        owners[names[0]], owners[names[1]] = low, high
        own = any(f"{table.name}." in (r.after or str(r.until)) for r in table.time_bounds)
        if table.time_limits("after") and table.time_limits("until") and not own:
            window = Column(name=f" {table.name}: window", type="number")
            owners[window.name], columns[window.name] = high - low, window
    return owners, list(columns.values())
