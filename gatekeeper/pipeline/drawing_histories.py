"""Histories for a synthetic patient table, from an event model that the candidates share."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from gatekeeper.core.request import Effort
from gatekeeper.core.schema import Domain
from gatekeeper.data import rules as clinical
from gatekeeper.data.clean import clean, learn_domains
from gatekeeper.data.linked.histories import PATIENT, Histories, LinkedTable
from gatekeeper.generators.events import EventModel, fit_events
from gatekeeper.generators.events.examples import settings_for


@dataclass(frozen=True)
class TrainingHistories:
    """Equal for the same patients of the same cohort, which then need only one event model."""

    cohort: Histories
    patients: tuple[int, ...] = field(repr=False)
    smallest_cell: int

    @cached_property
    def real(self) -> Histories:
        return self.cohort.of(np.array(self.patients))

    @cached_property
    def domains(self) -> dict[str, dict[str, Domain]]:
        return {
            table.name: learn_domains(
                rows, rows[PATIENT].to_numpy(), table.table_schema, self.smallest_cell
            )
            for table in self.real.tables
            for rows in [self.real.rows[table.name]]
        }

    def cleaned(self, table: LinkedTable, rows: pd.DataFrame) -> pd.DataFrame:
        """What repeats an owner's column was cleaned with the owner, and has to stay equal."""
        rows = rows.reset_index(drop=True)
        confined = clean(rows, table.table_schema, self.domains[table.name]).rows
        return rows.assign(**confined.drop(columns=list(table.inherited)))


def draw_histories(
    training: TrainingHistories, patients: pd.DataFrame, effort: Effort, rung: int, seed: int
) -> Histories:
    training, model = _fitted(training, effort, rung, seed)

    def finish(table: LinkedTable, rows: pd.DataFrame) -> pd.DataFrame:
        """A row is left out if only another time, or another constant, makes it keep the rules."""
        rows, names = training.cleaned(table, rows), table.table_schema.names
        repaired, _ = clinical.enforce(
            rows[names], table.table_schema, table.rules, training.domains[table.name], seed
        )
        fixed = [*filter(None, [table.time]), *table.constant]
        before, after = rows[fixed], repaired[fixed]
        unmoved = ((before == after) | (before.isna() & after.isna())).all(axis=1)
        return rows.assign(**repaired)[unmoved]

    return model.draw(patients, finish, seed)


def adopt_histories(training: TrainingHistories, received: Histories, seed: int) -> Histories:
    """An outside file's tables, cleaned and made to keep the clinical rules."""
    rows = {}
    for table in received.tables:
        own, domains = received.rows[table.name], training.domains[table.name]
        confined = clean(own, table.table_schema, domains).rows
        if len(own):
            confined, _ = clinical.enforce(confined, table.table_schema, table.rules, domains, seed)
        rows[table.name] = own.assign(**confined)
    return Histories(received.tables, rows)


def rule_breaks(histories: Histories) -> int:
    return sum(
        clinical.violations(histories.rows[table.name], table.table_schema, table.rules)
        for table in histories.tables
        if len(histories.rows[table.name])
    )


@lru_cache(maxsize=2)
def _fitted(
    training: TrainingHistories, effort: Effort, rung: int, seed: int
) -> tuple[TrainingHistories, EventModel]:
    """The first is returned too, since it has its domains worked out."""
    real = training.real
    rows = {table.name: training.cleaned(table, real.rows[table.name]) for table in real.tables}
    settings = settings_for(effort, rung, training.smallest_cell, seed)
    return training, fit_events(Histories(real.tables, rows), training.domains, settings)
