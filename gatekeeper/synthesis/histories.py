"""Histories for a synthetic patient table, from an event model that the candidates share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd

from gatekeeper.cohort import rules as clinical
from gatekeeper.cohort.clean import clean, learn_domains
from gatekeeper.cohort.cohort import OWNER, PATIENT, Cohort, Layout, joined
from gatekeeper.cohort.linked.hierarchies import broader_codes
from gatekeeper.cohort.linked.rules import breaches, mended
from gatekeeper.cohort.linked.scope import Scope
from gatekeeper.core.history_rules import Total
from gatekeeper.core.request import MAIN_TABLE, Effort
from gatekeeper.core.schema import Domain
from gatekeeper.formats.frames import with_columns
from gatekeeper.synthesis.models.events import EventModel, fit_events
from gatekeeper.synthesis.models.events.examples import settings_for

_SAMPLE = 6  # times the events that a timeline is learnt from: a larger cohort is sampled first
_AT_ONCE = 1_000_000  # rows of one table that are drawn and mended together, to bound the memory
_MENDS = (4, 1, 1, 1)  # passes before each round of leaving out what is still broken
_MOST_LEFT_OUT = 0.05  # of an outside file's patients, or of a table's incomplete rows


@dataclass(frozen=True, eq=False)
class TrainingHistories:
    real: Cohort
    smallest_cell: int
    effort: Effort  # the run's, whatever a candidate's own
    _models: dict[tuple[int, int], EventModel] = field(default_factory=dict, repr=False)

    def event_model(self, regularisation: int, seed: int) -> EventModel:
        """Fit the model, or return the one that an earlier candidate needed."""
        if (regularisation, seed) not in self._models:
            settings = settings_for(self.effort, regularisation, self.smallest_cell, seed)
            real, share = self.real, _SAMPLE * settings.events / self.longest_table
            if share < 1:
                chosen = np.random.default_rng(seed).random(real.patient_count) < share
                real = real.of(np.flatnonzero(chosen))
            rows = {table.name: self.cleaned(table, real.rows[table.name]) for table in real.tables}
            cleaned, settle = Cohort(real.tables, rows), partial(self.settled, seed=seed)
            self._models[regularisation, seed] = fit_events(cleaned, self.domains, settle, settings)
        return self._models[regularisation, seed]

    @property
    def longest_table(self) -> int:
        """The rows of the longest table of histories."""
        return max((len(self.real.rows[t.name]) for t in self.real.history_tables), default=1)

    @cached_property
    def domains(self) -> dict[str, dict[str, Domain]]:
        return {
            table.name: learn_domains(
                rows,
                rows[PATIENT].to_numpy(),
                table.table_schema,
                self.smallest_cell,
                self.real.borrowed,
            )
            for table in self.real.tables
            for rows in [self._broadened(table, self.real.rows[table.name])]
        }

    @cached_property
    def _broader(self) -> dict[tuple[str, str], dict[str, str]]:
        return {
            (table.name, name): broader_codes(
                rows[name], rows[PATIENT], parents, self.smallest_cell
            )
            for table in self.real.tables
            for rows in [self.real.rows[table.name]]
            for name, parents in table.code_parents.items()
        }

    def _broadened(self, table: Layout, rows: pd.DataFrame) -> pd.DataFrame:
        ways = {name: self._broader[table.name, name] for name in table.code_parents}
        codes = {name: rows[name].map(way) for name, way in ways.items() if way}
        broader = {name: rows[name].mask(new.notna(), new) for name, new in codes.items()}
        return with_columns(rows, broader) if broader else rows

    def cleaned(self, table: Layout, rows: pd.DataFrame) -> pd.DataFrame:
        """What repeats an owner's column was cleaned with the owner, and has to stay equal."""
        confined = clean(self._broadened(table, rows), table.table_schema, self.domains[table.name])
        inherited = () if table.name == MAIN_TABLE else table.inherited
        return with_columns(rows, confined.rows.drop(columns=list(inherited)))

    def settled(self, made: Cohort, fresh: Sequence[Layout], seed: int) -> Cohort:
        """Clean the rows of these tables, and make them keep their rules. Totals have to wait."""
        tables = [
            table.model_copy(update={"history_rules": rules})
            for table in fresh
            for rules in [tuple(r for r in table.history_rules if not isinstance(r, Total))]
        ]
        return self.keeping_rules(self._finished(made, fresh, seed), tables, seed)

    def keeping_rules(self, made: Cohort, tables: Sequence[Layout], seed: int) -> Cohort:
        """Mend what breaks a history rule, and leave out the rows that still do.

        A patient's own row always stays, and so may still break one.
        """
        rng = np.random.default_rng(seed)
        for passes in _MENDS:
            for _ in range(passes):
                better = mended(made, tables, rng)
                changed = [t for t in made.tables if better.rows[t.name] is not made.rows[t.name]]
                if not changed:
                    break
                heirs = [t for t in made.history_tables if t.inherited and t not in changed]
                made = self._finished(better, [*changed, *heirs], seed)
            kept = {table.name: np.full(len(made.rows[table.name]), True) for table in made.tables}
            for found in breaches(made, tables):
                kept[found.table] &= ~found.rows
            before, made = made, _keeping(made, kept)
            if made is before:
                break
        return made

    def _finished(self, made: Cohort, tables: Sequence[Layout], seed: int) -> Cohort:
        """Give rows their constants, clean them, and make each keep its table's clinical rules.

        A row is left out if that takes another time or another constant, or if its history is
        longer than a whole cell of real ones.
        """
        made, kept = Cohort(made.tables, dict(made.rows)), {}
        for table in (table for table in tables if len(made.rows[table.name])):
            rows = self.cleaned(table, Scope(made, table).with_constants())
            schema, domains = table.table_schema, self.domains[table.name]
            settled = [*filter(None, [table.time]), *(table.constant if table.repeats else ())]
            repaired, changes = clinical.enforce(
                rows[schema.names], schema, table.rules, domains, seed, _firmness(made, table)
            )
            most = self.real.longest(table.name, self.smallest_cell)
            kept[table.name] = rows.groupby(PATIENT).cumcount().to_numpy() < most
            if changes:
                before, after = rows[settled], repaired[settled]
                kept[table.name] &= ((before == after) | (before.isna() & after.isna())).all(axis=1)
                rows = with_columns(rows, repaired)
            if table.time:
                kept[table.name] &= (
                    rows[table.time] >= rows[table.time].groupby(rows[OWNER]).cummax()
                )
            made.rows[table.name] = rows
        return _keeping(made, kept)


def draw_histories(
    training: TrainingHistories, patients: pd.DataFrame, regularisation: int, seed: int
) -> Cohort:
    """Give each patient a history. One who then still breaks a rule gets another, or gives way."""
    model = training.event_model(regularisation, seed)

    def drawn(chosen: np.ndarray, seed: int) -> Cohort:
        made = model.draw(patients.iloc[chosen], partial(training.settled, seed=seed), seed)
        filled = {table.name: _filled(made, training.real, table) for table in made.history_tables}
        return training.keeping_rules(_keeping(made, filled), made.history_tables, seed)

    rows = len(patients) * training.longest_table // training.real.patient_count
    batches = np.array_split(np.arange(len(patients)), min(rows // _AT_ONCE + 1, len(patients)))
    parts, unsound = [], []
    for place, batch in enumerate(batches):
        sound = _sound(made := drawn(batch, seed + 2 * place))
        parts.append(made if sound.all() else made.of(np.flatnonzero(sound)))
        unsound += list(batch[~sound])
    if unsound:
        spare = np.random.default_rng(seed).integers(len(patients), size=2 * len(unsound) + 10)
        more = drawn(np.append(unsound, spare), seed + 1)
        parts.append(more.of(np.argsort(~_sound(more), kind="stable")[: len(unsound)]))
    if len(parts) == 1:
        return parts[0]
    made = joined(parts)
    parts.clear()
    # Two draws may nest a code differently.
    disagreeing = [table for table in made.history_tables if _clinical_breaks(made, table)]
    return training.settled(made, disagreeing, seed)


def adopt_histories(
    training: TrainingHistories, received: Cohort, patients: pd.DataFrame, seed: int
) -> Cohort:
    """Hold an outside file's tables to all that a drawn one keeps. `patients` are finished."""
    main, firsts = received.rows[MAIN_TABLE].copy(), received.first_rows
    main.loc[firsts, patients.columns] = patients.set_axis(firsts)
    made, tables = (
        Cohort(received.tables, received.rows | {MAIN_TABLE: main}),
        received.history_tables,
    )
    made = training.keeping_rules(training.settled(made, tables, seed), tables, seed)
    sound = _sound(made)
    return made.of(np.flatnonzero(sound)) if 1 - _MOST_LEFT_OUT <= sound.mean() < 1 else made


def rule_breaks(cohort: Cohort) -> int:
    """Count the rows of histories that break a clinical rule or a history rule."""
    tables = cohort.history_tables
    within = sum(_clinical_breaks(cohort, table) for table in tables)
    return within + sum(int(found.rows.sum()) for found in breaches(cohort, tables))


def _clinical_breaks(cohort: Cohort, table: Layout) -> int:
    rows = cohort.rows[table.name]
    return clinical.violations(rows, table.table_schema, table.rules) if len(rows) else 0


def _sound(cohort: Cohort) -> np.ndarray:
    """Flag the patients who break no history rule."""
    sound = np.full(cohort.patient_count, True)
    for found in breaches(cohort, cohort.history_tables):
        sound[found.patients(cohort)] = False
    return sound


def _filled(made: Cohort, real: Cohort, table: Layout) -> np.ndarray:
    """Flag all but the few rows that lack a value which every real row has."""
    complete = [name for name in table.varying if not real.rows[table.name][name].hasnans]
    filled = made.rows[table.name][complete].notna().all(axis=1).to_numpy()
    return filled | ((~filled).sum() > _MOST_LEFT_OUT * len(filled))


def _firmness(cohort: Cohort, table: Layout) -> dict[str, int]:
    """Which columns should give way last to a formula: those that history rules have settled."""
    totals = (r.to for t in cohort.tables for r in t.history_rules if isinstance(r, Total))
    ruled = [name for own, _, name in (to.partition(".") for to in totals) if own == table.name]
    ruled += [n for rule in table.history_rules if not isinstance(rule, Total) for n in rule.names]
    fixed = filter(None, [table.time, *(table.constant if table.repeats else ())])
    return dict.fromkeys(ruled, 1) | dict.fromkeys(fixed, 10)


def _keeping(cohort: Cohort, kept: dict[str, np.ndarray]) -> Cohort:
    """The same cohort if every row stays. A patient's own row does."""
    kept = {name: np.array(flags) for name, flags in kept.items()}
    if MAIN_TABLE in kept:
        kept[MAIN_TABLE][cohort.first_rows] = True
    return cohort if all(flags.all() for flags in kept.values()) else cohort.keeping(kept)
