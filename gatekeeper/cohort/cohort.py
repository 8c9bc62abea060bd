"""A cohort: a main table and any number of child tables. A flat table has none.

Real, held-out and synthetic patients all have this type. Ids are gone: a row names its patient and
its owner by position. A row's owner is its patient, or a row of another table, such as a stay.
"""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pydantic import Field

from gatekeeper.cohort.roles import traits_of
from gatekeeper.core.clinical_rules import ClinicalRule
from gatekeeper.core.frozen import Frozen
from gatekeeper.core.history_rules import Bound, HistoryRule
from gatekeeper.core.request import MAIN_TABLE
from gatekeeper.core.schema import Schema
from gatekeeper.formats.frames import part_of

# No header reads like these, since reading trims the spaces.
PATIENT, OWNER = " patient", " owner"


class Layout(Frozen):
    """How one table hangs together with the others. It says nothing about any row."""

    name: str
    file: str  # the request's name for it. Rows with an empty link are a table of their own.
    table_schema: Schema
    rules: tuple[ClinicalRule, ...] = ()
    owner: str | None = None  # the table that its rows belong to; None for the patient
    repeats: bool = True  # whether an owner's rows form a history

    time: str | None = None
    kind: str | None = None  # the column that says what a row is, such as the name of a test
    constant: tuple[str, ...] = ()  # the same in all rows of an owner
    inherited: tuple[str, ...] = ()  # those of them that repeat a column of the owner
    history_rules: tuple[HistoryRule, ...] = ()  # a bound has one side, a reference its table
    code_parents: dict[str, dict[str, str]] = Field(default_factory=dict, repr=False)  # by column

    patient_id: str | None = None
    parent: str | None = None  # the table that `link` points into
    link: dict[str, str] = Field(default_factory=dict)  # its columns, and the parent's like them
    key: tuple[str, ...] = ()  # its columns that other tables point to
    header: tuple[str, ...] = ()  # the released file's columns

    @property
    def varying(self) -> list[str]:
        """The columns that are drawn anew for each row, apart from its time and kind."""
        fixed = (self.time, self.kind, *self.constant)
        return [name for name in self.table_schema.names if name not in fixed]

    @property
    def time_bounds(self) -> list[Bound]:
        return [r for r in self.history_rules if isinstance(r, Bound) and r.column == self.time]

    def saying_what(self, names: Collection[str | None]) -> "Layout":
        """Mark these columns, so that no rare code of theirs passes for a common one."""
        schema = self.table_schema
        columns = tuple(
            c.model_copy(update={"says_what": True}) if c.name in names else c
            for c in schema.columns
        )
        schema = schema.model_copy(update={"columns": columns})
        return self.model_copy(update={"table_schema": schema})

    def time_limits(self, side: str) -> tuple[str, ...]:
        """The columns that bound the time on one side, `after` or `until`, without their tables."""
        named = filter(None, (getattr(rule, side) for rule in self.time_bounds))
        return tuple(reference.partition(".")[2] for reference in named)

    @property
    def needs(self) -> set[str]:
        """The tables that are drawn before it: its owner, and those that bound it."""
        named = {r.partition(".")[0] for rule in self.history_rules for r in rule.references}
        return {*named, self.owner or MAIN_TABLE} - {self.name}

    @property
    def own_schema(self) -> Schema:
        """Without the columns that repeat the owner's, which are checked there."""
        columns = self.table_schema.columns
        return Schema(columns=tuple(c for c in columns if c.name not in self.inherited))


@dataclass(frozen=True, eq=False)
class Cohort:
    """Every table's rows, sorted by owner and time. Every patient has a row in the main table."""

    tables: tuple[Layout, ...]  # the main table first, and each owner before what it owns
    rows: dict[str, pd.DataFrame]  # the schema's columns, PATIENT and OWNER
    borrowed: int = 0  # how many of the first patients are synthetic, and already out

    @classmethod
    def flat(
        cls,
        schema: Schema,
        rows: pd.DataFrame,
        patients: np.ndarray | None = None,
        rules: tuple[ClinicalRule, ...] = (),
    ) -> "Cohort":
        """Make a cohort of one table. Without `patients`, each row is another patient.

        Patients are numbered as they first appear.
        """
        layout = Layout(
            name=MAIN_TABLE,
            file=MAIN_TABLE,
            table_schema=schema,
            rules=rules,
            repeats=False,
            header=tuple(schema.names),
        )
        numbers = np.arange(len(rows)) if patients is None else pd.factorize(patients)[0]
        order = np.argsort(numbers, kind="stable")
        main = _with_links(part_of(rows, schema.names, order), numbers[order], numbers[order])
        return cls((layout,), {MAIN_TABLE: main})

    @property
    def schema(self) -> Schema:
        """The main table's."""
        return self.tables[0].table_schema

    @property
    def history_tables(self) -> list[Layout]:
        return [table for table in self.tables if table.repeats]

    @property
    def patient_count(self) -> int:
        return len(self.first_rows)

    @property
    def records(self) -> pd.DataFrame:
        """The rows that a model of one table learns from: all, or of a history only the first."""
        return part_of(self.rows[MAIN_TABLE], self.schema.names, self._records)

    @property
    def record_patients(self) -> np.ndarray:
        return self.rows[MAIN_TABLE][PATIENT].to_numpy()[self._records]

    @property
    def _records(self) -> np.ndarray:
        return self.first_rows if self.tables[0].repeats else np.arange(len(self.rows[MAIN_TABLE]))

    def table(self, name: str) -> Layout:
        return next(table for table in self.tables if table.name == name)

    @property
    def first_rows(self) -> np.ndarray:
        """By patient, the position of their first row in the main table."""
        return np.flatnonzero(np.diff(self.rows[MAIN_TABLE][PATIENT], prepend=-1))

    @property
    def patient_rows(self) -> pd.DataFrame:
        """One row a patient: the first of the main table."""
        return part_of(self.rows[MAIN_TABLE], self.schema.names, self.first_rows)

    def counts(self, name: str) -> np.ndarray:
        """By patient, their rows in a table."""
        return np.bincount(self.rows[name][PATIENT], minlength=len(self.first_rows))

    def longest(self, name: str, smallest_cell: int) -> int:
        """The number of rows in a table that a whole cell of patients reaches.

        Borrowed patients never fill that cell together with real ones.
        """
        parts = np.split(self.counts(name), [self.borrowed])
        return max(int(np.sort(part)[-smallest_cell:][0]) for part in parts if len(part))

    def owners(self, name: str | None) -> pd.DataFrame:
        """A table's rows, or the patients, with the further columns of all that they belong to."""
        if name is None:
            patients = self.patient_rows
            return patients.assign(**{PATIENT: np.arange(len(patients))})
        rows = self.rows[name].drop(columns=OWNER)
        above = self.owners(self.table(name).owner).drop(columns=rows.columns, errors="ignore")
        return rows.join(above.iloc[self.rows[name][OWNER]].reset_index(drop=True))

    def with_traits(self, rows: pd.DataFrame, names: list[str]) -> pd.DataFrame:
        """These columns of a table's rows, and their patients' sex and birth date beside them.

        Those tell an undeclared id from a code that many patients share, such as a ward's.
        """
        patients = self.patient_rows
        traits = patients[[name for name in traits_of(patients) if name not in names]]
        return rows[names].join(traits.add_prefix(" ").iloc[rows[PATIENT]].set_axis(rows.index))

    def of(self, patients: np.ndarray) -> "Cohort":
        """These distinct patients alone, numbered in the order given."""
        return self._chosen(patients, {})

    def keeping(self, wanted: Mapping[str, np.ndarray]) -> "Cohort":
        """Only the flagged rows of these tables, and what belongs to them."""
        return self._chosen(np.arange(len(self.first_rows)), wanted)

    def _chosen(self, patients: np.ndarray, wanted: Mapping[str, np.ndarray]) -> "Cohort":
        numbers: dict[str | None, np.ndarray] = {None: _places(patients, len(self.first_rows))}
        chosen = {}
        for table in self.tables:
            rows = self.rows[table.name]
            owners = numbers[table.owner][rows[OWNER]]
            kept = np.flatnonzero((owners >= 0) & wanted.get(table.name, True))
            kept = kept[np.argsort(owners[kept], kind="stable")]
            numbers[table.name] = _places(kept, len(rows))
            links = numbers[None][rows[PATIENT]][kept], owners[kept]
            chosen[table.name] = _with_links(part_of(rows, rows.columns, kept), *links)
        return Cohort(self.tables, chosen)

    def digest(self) -> str:
        digest = hashlib.sha256()
        for table in self.tables:
            hashes = pd.util.hash_pandas_object(self.rows[table.name], index=False)
            digest.update(table.model_dump_json().encode() + hashes.to_numpy().tobytes())
        return digest.hexdigest()


def joined(parts: Sequence[Cohort]) -> Cohort:
    """The patients of each part after those of the one before."""
    tables, rows = parts[0].tables, {}
    patients = np.cumsum([0, *(len(part.first_rows) for part in parts)])
    for table in tables:
        owners = patients
        if table.owner:
            owners = np.cumsum([0, *(len(part.rows[table.owner]) for part in parts)])
        shifted = []
        for place, part in enumerate(parts):
            frame = part.rows[table.name]
            links = frame[PATIENT] + patients[place], frame[OWNER] + owners[place]
            shifted.append(_with_links(frame, *links))
        filled = [frame for frame in shifted if len(frame)] or shifted[:1]
        rows[table.name] = pd.concat(filled, ignore_index=True)
    return Cohort(tables, rows)


def with_released(members: Cohort, released: Cohort | None) -> Cohort:
    """Return all who stand behind a value. In an extension, the released patients come first."""
    if not released:
        return members
    both = joined([Cohort(members.tables, released.rows), members])
    return replace(both, borrowed=released.patient_count)


def _with_links(rows: pd.DataFrame, patients: np.ndarray, owners: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({**rows, PATIENT: patients, OWNER: owners}, copy=False)


def _places(chosen: np.ndarray, size: int) -> np.ndarray:
    """Each item's place among `chosen`, or -1."""
    places = np.full(size, -1)
    places[chosen] = np.arange(len(chosen))
    return places
