"""The encoding's first stage, for every model: a table's kinds as plain columns, and the way back.

No model learns from a date's size that clinics close on Sundays, so it is shown the weekday as a
column of its own. Each step changes a row by that row and the request alone, so for a private
model one patient still changes only their own rows. The way back reads synthetic rows only.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import as_numbers
from gatekeeper.cohort.rules.checking import usual_parents
from gatekeeper.core.clinical_rules import ClinicalRule, Nested
from gatekeeper.core.kinds import Quantity
from gatekeeper.core.schema import Column, ColumnType, Domain, Schema
from gatekeeper.formats.private_spelling import fixed_spelling
from gatekeeper.synthesis.models.encoding.table import as_frame
from gatekeeper.synthesis.models.job import Job, Sample

# By name: labels as they are, and the rest as floats, with dates in seconds.
Values = dict[str, np.ndarray]
WayBack = Callable[[Values, np.random.Generator], None]


class Recoded:
    def __init__(self, job: Job) -> None:
        self.job, self.private = job, job.budget is not None
        self.columns = {column.name: column for column in job.schema.columns}
        self.real = _values(job.train, job.schema)  # never changed
        self.ways_back: list[WayBack] = []  # taken from the last to the first
        self._shown: Values = {}

    @property
    def schema(self) -> Schema:
        return self.job.schema.model_copy(update={"columns": tuple(self.columns.values())})

    @property
    def rows(self) -> pd.DataFrame:
        return as_frame(self.real | self._shown, self.schema)

    def shown(self, name: str) -> np.ndarray:
        return self._shown.get(name, self.real.get(name, np.empty(0)))

    def show(self, name: str, values: np.ndarray, **changes: object) -> None:
        """Other values for one of the request's columns."""
        self.columns[name] = self.columns[name].model_copy(update=changes)
        self._shown[name] = values

    def add(self, name: str, values: np.ndarray, type: ColumnType = "integer") -> str:
        """A helping column. Returns its name, which no other column has."""
        while name in self.columns:
            name += "_"
        self.columns[name], self._shown[name] = Column(name=name, type=type), values
        return name

    def restore(self, sample: Sample, rng: np.random.Generator) -> Sample:
        drawn = _values(sample.rows, self.schema)
        for way_back in reversed(self.ways_back):
            way_back(drawn, rng)
        rows = as_frame(drawn, self.job.schema)
        if sample.domains is None:
            return Sample(rows)
        domains = {
            column.name: _spanned(drawn[column.name], column, sample.domains[column.name])
            if column.name in self._shown
            else sample.domains[column.name]
            for column in self.job.schema.columns
        }
        return Sample(rows, domains)


def filled(values: np.ndarray, rng: np.random.Generator, otherwise: float) -> np.ndarray:
    """A helping column's missing values, filled from the other synthetic rows."""
    missing = np.isnan(values)
    donors = values[~missing] if not missing.all() else np.array([otherwise])
    return np.where(missing, rng.choice(donors, len(values)), values)


def _spanned(values: np.ndarray, column: Column, learnt: Domain) -> Domain:
    """A private model's domain, after the way back: what its own rows hold."""
    present = values[pd.notna(values)]
    if column.is_categorical or not len(present):
        return Domain(categories=tuple(pd.unique(present)))
    low, high = column.public.low, column.public.high
    return Domain(
        low=present.min() if low is None else low,
        high=present.max() if high is None else high,
        decimals=None if column.is_temporal else learnt.decimals,
    )


def _values(rows: pd.DataFrame, schema: Schema) -> Values:
    return {
        c.name: rows[c.name].to_numpy(object) if c.is_categorical else as_numbers(rows[c.name])
        for c in schema.columns
    }


def nest_labels(table: Recoded, rules: Sequence[ClinicalRule]) -> None:
    """Each label gets its parent from the training rows, which a private model may not read."""
    if table.private:
        return
    nested = [rule for rule in rules if isinstance(rule, Nested)]
    # The coarsest first, since the way back then starts with the finest.
    for rule in sorted(nested, key=lambda rule: len(pd.unique(table.real[rule.column]))):
        parents = usual_parents(table.real[rule.column], table.real[rule.within])
        table.ways_back.append(partial(_relabel, rule.column, rule.within, parents))


def fix_spellings(table: Recoded) -> None:
    """A private model is shown `250`, whether the other rows had it read as `250` or `250.0`.

    Its labels get the cohort's spelling back for the audit, and lose it again on writing.
    """
    for column in table.job.schema.columns:
        if not (table.private and column.is_categorical):
            continue
        labels = pd.Series(table.real[column.name], dtype=object)
        declared = column.public.categories
        spellings = [*(declared or ()), *labels.value_counts().index[::-1]]
        fixed = {label: fixed_spelling(label, column) for label in spellings}
        if all(label == text for label, text in fixed.items()):
            continue
        public = {"categories": declared and tuple(fixed[label] for label in declared)}
        shown = labels.map(fixed.get).to_numpy(object)
        table.show(column.name, shown, public=column.public.model_copy(update=public))
        usual = {fixed[label]: label for label in spellings}
        table.ways_back.append(partial(_relabel, column.name, column.name, usual))


def _relabel(
    given: str, name: str, labels: Mapping[str, str], drawn: Values, _: np.random.Generator
) -> None:
    wanted = pd.Series(drawn[given], dtype=object).map(labels).to_numpy(object)
    drawn[name] = np.where(pd.notna(wanted) & pd.notna(drawn[name]), wanted, drawn[name])


def slot_limits(table: Recoded) -> None:
    """Each limit gets a step of its own on the number line, and values beyond it move aside.

    So `<0.5` is shown as 0.4: the commonest value at the low end, whose share a model keeps.
    """
    for column in table.job.schema.columns:
        kind = column.kind
        if not (isinstance(kind, Quantity) and kind.limits):
            continue
        slots, values = _Slots(kind), table.shown(column.name)
        low, high, margin = column.public.low, column.public.high, slots.step * len(kind.limits)
        wider = {"low": low and low - margin, "high": high and high + margin}
        table.show(column.name, slots.shown(values), public=column.public.model_copy(update=wider))
        # Whether anything is measured beyond a limit is a fact of the rows.
        measured = values[:0] if table.private else values[~np.isnan(values)]
        table.ways_back.append(partial(slots.back, column.name, measured))


class _Slots:
    def __init__(self, kind: Quantity) -> None:
        self.limits = limits = kind.censored
        self.step = kind.step or min(limit.last_digit for limit in limits)
        self.stand_ins = np.array([limit.stand_in for limit in limits])
        self.lower = sum(limit.is_lower for limit in limits)
        places = np.ceil(self.stand_ins / self.step) + np.arange(len(limits)) - self.lower
        self.slots = np.round(places * self.step, 10)

    def shown(self, values: np.ndarray) -> np.ndarray:
        return self._moved(values, self.stand_ins, self.slots, 1)

    def back(self, name: str, measured: np.ndarray, drawn: Values, _: np.random.Generator) -> None:
        values = self._moved(drawn[name], self.slots, self.stand_ins, -1)
        for limit in self.limits:
            if limit.is_inclusive and limit.figure not in measured:
                values[values == limit.figure] = limit.stand_in
        first, last = self.limits[0], self.limits[-1]
        if first.is_lower and not (measured < first.stand_in).any():
            values = np.maximum(values, first.stand_in)
        if not last.is_lower and not (measured > last.stand_in).any():
            values = np.minimum(values, last.stand_in)
        drawn[name] = values

    def _moved(self, values: np.ndarray, old: np.ndarray, new: np.ndarray, way: int) -> np.ndarray:
        passed = np.searchsorted(old, values)
        shifts = way * self.step * (passed - self.lower)
        moved = np.where(shifts == 0, values, np.round(values + shifts, 10))
        for before, after in zip(old, new, strict=True):
            moved[np.isclose(values, before, rtol=0, atol=self.step * 1e-6)] = after
        return moved
