"""Histories for a synthetic patient table, from an event model that the candidates share."""

from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from gatekeeper.cohort import rules as clinical
from gatekeeper.cohort.clean import clean, learn_domains
from gatekeeper.cohort.cohort import PATIENT, Cohort, Layout
from gatekeeper.cohort.linked import limits
from gatekeeper.core.request import MAIN_TABLE, Effort
from gatekeeper.core.schema import Domain
from gatekeeper.formats.frames import with_columns
from gatekeeper.synthesis.models.events import EventModel, fit_events
from gatekeeper.synthesis.models.events.examples import settings_for


@dataclass(frozen=True, eq=False)
class TrainingHistories:
    real: Cohort
    smallest_cell: int
    effort: Effort  # the run's, whatever a candidate's own
    _models: dict[tuple[int, int], EventModel] = field(default_factory=dict, repr=False)

    def event_model(self, rung: int, seed: int) -> EventModel:
        """Fit the model, or return the one that an earlier candidate needed."""
        if (rung, seed) not in self._models:
            real = self.real
            rows = {table.name: self.cleaned(table, real.rows[table.name]) for table in real.tables}
            settings = settings_for(self.effort, rung, self.smallest_cell, seed)
            self._models[rung, seed] = fit_events(Cohort(real.tables, rows), self.domains, settings)
        return self._models[rung, seed]

    @cached_property
    def domains(self) -> dict[str, dict[str, Domain]]:
        return {
            table.name: learn_domains(
                rows, rows[PATIENT].to_numpy(), table.table_schema, self.smallest_cell
            )
            for table in self.real.tables
            for rows in [self.real.rows[table.name]]
        }

    def cleaned(self, table: Layout, rows: pd.DataFrame) -> pd.DataFrame:
        """What repeats an owner's column was cleaned with the owner, and has to stay equal."""
        rows = rows.reset_index(drop=True)
        confined = clean(rows, table.table_schema, self.domains[table.name]).rows
        return with_columns(rows, confined.drop(columns=list(table.inherited)))

    def finished(self, table: Layout, rows: pd.DataFrame, seed: int) -> pd.DataFrame:
        """A row is left out if only another time, or another constant, makes it keep the rules."""
        rows, schema = self.cleaned(table, rows), table.table_schema
        if rows.empty:
            return rows
        domains = self.domains[table.name]
        repaired, _ = clinical.enforce(rows[schema.names], schema, table.rules, domains, seed)
        fixed = [*filter(None, [table.time]), *table.constant]
        before, after = rows[fixed], repaired[fixed]
        unmoved = ((before == after) | (before.isna() & after.isna())).all(axis=1)
        return with_columns(rows, repaired)[unmoved]

    def shortened(self, made: Cohort) -> Cohort:
        return limits.shortened(made, limits.longest(self.real, self.smallest_cell))


def draw_histories(
    training: TrainingHistories, patients: pd.DataFrame, rung: int, seed: int
) -> Cohort:
    model = training.event_model(rung, seed)
    drawn = model.draw(patients, lambda table, rows: training.finished(table, rows, seed), seed)
    made = limits.made_consistent(drawn)
    # Each step's rows keep the rules among themselves, but two steps may nest a code differently.
    for table in (table for table in made.history_tables if _breaks(made, table)):
        made = _with_table_finished(training, made, table, seed)
    return training.shortened(made)


def adopt_histories(
    training: TrainingHistories, received: Cohort, patients: pd.DataFrame, seed: int
) -> Cohort:
    """An outside file's tables, held to all that a drawn one keeps. `patients` are finished."""
    rows = dict(received.rows)
    rows[MAIN_TABLE] = rows[MAIN_TABLE].copy()
    rows[MAIN_TABLE].loc[received.first_rows, patients.columns] = patients.set_axis(
        received.first_rows
    )
    made = limits.made_consistent(Cohort(received.tables, rows))
    for table in made.history_tables:
        made = _with_table_finished(training, made, table, seed)
    return training.shortened(made)


def rule_breaks(histories: Cohort) -> int:
    return sum(_breaks(histories, table) for table in histories.history_tables)


def _breaks(histories: Cohort, table: Layout) -> int:
    rows = histories.rows[table.name]
    return clinical.violations(rows, table.table_schema, table.rules) if len(rows) else 0


def _with_table_finished(
    training: TrainingHistories, made: Cohort, table: Layout, seed: int
) -> Cohort:
    """Rows that cannot be mended are left out with what belongs to them, but for a first row."""
    own = made.rows[table.name]
    finished = training.finished(table, own, seed)
    kept = own.index.isin(finished.index)
    whole = finished if kept.all() else pd.concat([finished, own[~kept]]).sort_index()
    if table.name == MAIN_TABLE:
        kept[made.first_rows] = True
    mended = Cohort(made.tables, made.rows | {table.name: whole})
    return limits.made_consistent(mended.keeping({table.name: kept}))
