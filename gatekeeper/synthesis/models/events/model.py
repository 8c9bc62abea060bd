"""All timelines of a cohort, from the patient down: first the stays, then what happens in them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.cohort.cohort import OWNER, PATIENT, Cohort, Layout
from gatekeeper.core.request import MAIN_TABLE
from gatekeeper.core.schema import Column
from gatekeeper.synthesis.models.events.examples import Settings
from gatekeeper.synthesis.models.events.timeline import Domains, Timeline, fit_timeline

# Makes one table's new rows fit for release, before any other table builds on them.
Finish = Callable[[Layout, pd.DataFrame], pd.DataFrame]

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

    def draw(self, patients: pd.DataFrame, finish: Finish, seed: int) -> Cohort:
        """A history for each row of a synthetic patient table."""
        rng, numbers = np.random.default_rng(seed), np.arange(len(patients))
        firsts = patients.reset_index(drop=True).assign(**{PATIENT: numbers, OWNER: numbers})
        made = Cohort(self.empty.tables, self.empty.rows | {MAIN_TABLE: firsts})
        for stage in self.stages:
            if stage.timeline is None:
                continue
            owners, _ = _owners(made, stage.tables[0].owner, stage.earlier)
            for name, drawn in stage.timeline.draw(owners, rng).items():
                if drawn.empty:
                    continue
                rows = finish(made.table(name), drawn)
                if name == MAIN_TABLE:
                    rows = pd.concat([firsts, rows]).sort_values(OWNER, kind="stable")
                made.rows[name] = rows[self.empty.rows[name].columns].reset_index(drop=True)
        return made


def fit_events(real: Cohort, domains: Domains, settings: Settings) -> EventModel:
    """`real` has been cleaned. A patient's first row of the main table is not an event."""
    later = real.rows | {MAIN_TABLE: real.rows[MAIN_TABLE].drop(index=real.first_rows)}
    stages: list[_Stage] = []
    for tables in _timelines(real.tables):
        owner = tables[0].owner
        earlier = {
            table.name: _commonest_kinds(table, real.rows[table.name])
            for stage in stages
            for table in stage.tables
            if table.owner == owner
        }
        owners, given = _owners(real, owner, earlier)
        rows = [later[table.name].reset_index(drop=True) for table in tables]
        rows = [
            frame.dropna(subset=table.time).reset_index(drop=True) if table.time else frame
            for table, frame in zip(tables, rows, strict=True)
        ]
        timeline = fit_timeline(tables, rows, owners, given, domains, settings)
        stages.append(_Stage(tables, earlier, timeline))
    empty = {name: rows.iloc[:0].copy() for name, rows in real.rows.items()}
    return EventModel(Cohort(real.tables, empty), tuple(stages))


def _timelines(tables: tuple[Layout, ...]) -> list[list[Layout]]:
    """Tables share a timeline if they have the same owners, and dates or else numbers as times."""
    timelines: dict[object, list[Layout]] = {}
    for table in tables:
        if table.repeats:
            clock = table.table_schema.column(table.time).is_temporal if table.time else table.name
            timelines.setdefault((table.owner, clock), []).append(table)
    return list(timelines.values())


def _commonest_kinds(table: Layout, rows: pd.DataFrame) -> list[str]:
    return list(rows[table.kind].value_counts().index[:_NOTED_KINDS]) if table.kind else []


def _owners(
    histories: Cohort, owner: str | None, earlier: dict[str, list[str]]
) -> tuple[pd.DataFrame, list[Column]]:
    """The owners' rows, with counts of what their other tables hold, and the columns of both."""
    owners, chain = histories.owners(owner), [histories.tables[0]]
    while owner:
        chain.insert(1, histories.table(owner))
        owner = chain[1].owner
    columns = {column.name: column for table in chain for column in table.table_schema.columns}
    for name, kinds in earlier.items():
        rows, kind_column = histories.rows[name], histories.table(name).kind
        for kind in (None, *kinds):
            own = rows[rows[kind_column] == kind] if kind else rows
            column = Column(name=f" {name}: rows of {kind}", type="integer")
            owners[column.name] = np.bincount(own[OWNER], minlength=len(owners)).astype(float)
            columns[column.name] = column
    return owners, list(columns.values())
