"""One table as a history rule sees it: its rows by owner, and the columns of other tables."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import DAY, as_numbers, from_numbers
from gatekeeper.cohort.cohort import OWNER, PATIENT, Cohort, Layout
from gatekeeper.cohort.rules.checking import as_cell, comparable
from gatekeeper.core.history_rules import Bound
from gatekeeper.core.request import MAIN_TABLE
from gatekeeper.core.schema import Column
from gatekeeper.formats.frames import with_columns

_UNITS = {"year": "M8[Y]", "month": "M8[M]", "day": "M8[D]", "second": "M8[s]"}  # coarsest first


class Scope:
    """Numbers are floats, with dates in seconds. An owner is a patient or a row, by position."""

    def __init__(self, cohort: Cohort, table: Layout) -> None:
        self.cohort, self.table = cohort, table

    @property
    def rows(self) -> pd.DataFrame:
        return self.cohort.rows[self.table.name]

    @cached_property
    def owners(self) -> np.ndarray:
        """By row."""
        return self.rows[OWNER].to_numpy()

    @cached_property
    def owner_patients(self) -> np.ndarray:
        """By owner."""
        if self.table.owner:
            return self.cohort.rows[self.table.owner][PATIENT].to_numpy()
        return np.arange(self.cohort.patient_count)

    @cached_property
    def ancestors(self) -> list[Layout]:
        """The nearest first. The last is the main table, which stands for the patient."""
        found, owner = [], self.table.owner
        while owner and owner != MAIN_TABLE:
            found.append(self.cohort.table(owner))
            owner = found[-1].owner
        return [*found, self.cohort.tables[0]]

    @cached_property
    def inheritable(self) -> list[str]:
        """The ancestors' columns as references, the nearest first.

        Of the main table's first row, only what is constant is true of the patient.
        """
        by_visit = any(table.owner == MAIN_TABLE for table in (self.table, *self.ancestors))
        *nearer, main = self.ancestors
        own = [(table, table.own_schema.names) for table in nearer]
        own.append((main, main.table_schema.names if by_visit else list(main.constant)))
        return [f"{table.name}.{name}" for table, names in own for name in names]

    @property
    def lasting(self) -> dict[str, str]:
        """Those references by the column's bare name."""
        return {reference.partition(".")[2]: reference for reference in self.inheritable[::-1]}

    @property
    def own_constants(self) -> dict[str, str]:
        table = self.table
        return {n: f"{table.name}.{n}" for n in table.constant if n not in table.inherited}

    def column(self, name: str) -> Column:
        return self.table.table_schema.column(name)

    def numbers(self, name: str) -> np.ndarray:
        return as_numbers(self.rows[name])

    def cells(self, name: str) -> np.ndarray:
        """Return a column's labels or numbers."""
        return self.rows[name].to_numpy() if self.rows[name].dtype == object else self.numbers(name)

    def unit(self, name: str) -> int:
        """Rules count dates in days."""
        return DAY if self.column(name).is_temporal else 1

    def holds(self, name: str, values: Sequence[str]) -> np.ndarray:
        return is_among(self.rows[name], self.column(name), values)

    def in_order(self, name: str) -> np.ndarray:
        """The rows that have a value in this column. Those of one time are ordered by it."""
        cells = self.rows[name]
        rows = np.flatnonzero(cells.notna())
        if not self.table.time or cells.dtype == object:
            return rows
        times, owners = self.numbers(self.table.time)[rows], self.owners[rows]
        moments = np.cumsum((np.diff(times, prepend=np.nan) != 0) | is_first(owners))
        return rows[np.lexsort((as_numbers(cells)[rows], moments))]

    def flagged(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(rows, minlength=len(self.owners)) > 0

    def write(self, name: str, rows: np.ndarray, values: Any, table: str | None = None) -> None:
        """Put labels or numbers into these rows, of a copy that replaces the cohort's table."""
        layout = self.cohort.table(table or self.table.name)
        column, frame = layout.table_schema.column(name), self.cohort.rows[layout.name]
        cells = frame[name].to_numpy(copy=True)
        cells[rows] = values if column.is_categorical else from_numbers(values, column)
        self.cohort.rows[layout.name] = frame = frame.copy(deep=False)
        frame[name] = cells

    def relabel(
        self, name: str, wrong: np.ndarray, donors: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Give these rows a donor's label. Kinds of row are exchanged, to keep their shares."""
        rows, others = np.flatnonzero(wrong), rng.permutation(np.flatnonzero(donors & ~wrong))
        if not len(others):
            return
        names = [name]
        if name == self.table.kind:
            ruled = {n for rule in self.table.history_rules for n in rule.names}
            names += [n for n in self.table.varying if n not in ruled and self.unit(n) == 1]
            rows, others = rows[: len(others)], others[: len(rows)]
            rows, others = np.append(rows, others), np.append(others, rows)
        for each in names:
            self.write(each, rows, self.cells(each)[np.resize(others, len(rows))])

    def with_constants(self) -> pd.DataFrame:
        """Return the rows, with each constant as its ancestor or the owner's first row has it."""
        firsts, cells = np.searchsorted(self.owners, self.owners), {}
        for name in self.table.constant if self.table.repeats else ():
            if name in self.table.inherited:
                cells[name] = self.inherited(self.lasting[name]).to_numpy()[self.owners]
            else:
                cells[name] = self.rows[name].to_numpy()[firsts]
        return with_columns(self.rows, cells) if cells else self.rows

    def locate(self, reference: str) -> tuple[Layout, Column]:
        name, _, column = reference.partition(".")
        table = self.cohort.table(name)
        return table, table.table_schema.column(column)

    def places(self, ancestor: str) -> np.ndarray:
        """By owner, the row of that table which it is or belongs to."""
        places, name = np.arange(len(self.owner_patients)), self.table.owner
        while name and name != ancestor:
            places = self.cohort.rows[name][OWNER].to_numpy()[places]
            name = self.cohort.table(name).owner
        return places if name else self.cohort.first_rows[places]

    def inherited(self, reference: str) -> pd.Series:
        """By owner, an ancestor's cell."""
        table, column = self.locate(reference)
        cells = self.cohort.rows[table.name][column.name]
        return cells.iloc[self.places(table.name)].reset_index(drop=True)

    def limit(self, rule: Bound) -> np.ndarray:
        """By owner, the lowest or else the highest value that a bound of one side allows."""
        reference = rule.after or str(rule.until)
        table, column = self.locate(reference)
        rows = self.cohort.rows[table.name]
        if table.name in (above.name for above in self.ancestors):
            numbers, places = as_numbers(rows[column.name]), self.places(table.name)
        else:
            own = table.name == self.table.name
            if rule.when:
                _, given = self.locate(rule.when)
                rows = rows[is_among(rows[given.name], given, rule.among)]
            each = pd.Series(as_numbers(rows[column.name]))
            ends = each.groupby(rows[OWNER if own else PATIENT].to_numpy())
            places = np.arange(len(self.owner_patients)) if own else self.owner_patients
            every = range(places.max(initial=0) + 1)
            numbers = (ends.min() if rule.after else ends.max()).reindex(every).to_numpy()
        return extent(numbers, column, self.column(rule.column))[not rule.after][places]

    def time_limits(self) -> tuple[np.ndarray, np.ndarray]:
        """By owner, the earliest and the latest time of a row. NaN where there is no limit."""
        low = high = np.full(len(self.owner_patients), np.nan)
        for rule in self.table.time_bounds:
            if rule.after:
                low = np.fmax(low, self.limit(rule))
            else:
                high = np.fmin(high, self.limit(rule))
        return low, high


def extent(numbers: np.ndarray, source: Column, target: Column) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last value of `target` that coincide with each of these of `source`.

    Dates are compared as precisely as the coarser one is known. Beside a date, a number is a year.
    """
    if not target.is_temporal:
        return numbers, numbers
    known = ~np.isnan(numbers)
    whole = np.where(known, numbers, 0).astype(np.int64)
    moments = whole.astype("M8[s]") if source.is_temporal else (whole - 1970).astype("M8[Y]")
    coarser = min(_period(source), _period(target), key=list(_UNITS).index)
    start = moments.astype(_UNITS[coarser])
    end = ((start + 1).astype("M8[s]") - 1).astype(_UNITS[_period(target)])
    low, high = (np.where(known, t.astype("M8[s]").astype(np.int64), np.nan) for t in (start, end))
    return low, high


def _period(column: Column) -> str:
    return column.period or {"date": "day", "datetime": "second"}.get(column.type, "year")


def is_among(cells: pd.Series, column: Column, values: Sequence[str]) -> np.ndarray:
    """Whether each cell is one of a rule's values or, if it names none, has any."""
    if not values:
        return cells.notna().to_numpy()
    wanted = [as_cell(value, column) for value in values]
    if not column.is_categorical:
        return np.isin(as_numbers(cells), wanted)
    codes, labels = pd.factorize(cells.to_numpy())
    return np.append(pd.Series(comparable(labels, column)).isin(wanted), False)[codes]


def is_first(owners: np.ndarray) -> np.ndarray:
    return np.diff(owners, prepend=-1) != 0


def is_last(owners: np.ndarray) -> np.ndarray:
    return np.diff(owners, append=-1) != 0
