"""Following each row's link to its patient. What cannot be followed is refused by its cause."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.cohort.cohort import OWNER, PATIENT, Layout
from gatekeeper.cohort.linked.keys import NOBODY, keys_of, positions, repeats
from gatekeeper.cohort.linked.tables import about, key_columns, naming, patient_column
from gatekeeper.cohort.table import Table
from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.forms import part_names
from gatekeeper.core.request import MAIN_TABLE, Link, Request
from gatekeeper.formats.reading.cells import counted


@dataclass(frozen=True)
class Joined:
    tables: tuple[Layout, ...]
    rows: dict[str, pd.DataFrame]
    warnings: tuple[Problem, ...]


@dataclass(frozen=True)
class _Placed:
    """By row as read. NOBODY for one that is left out, such as an opted-out patient's."""

    patients: np.ndarray
    places: np.ndarray  # in the joined rows


def join(request: Request, read: dict[str, Table], like: tuple[Layout, ...] = ()) -> Joined:
    """Patients are numbered as they first appear. `like` is the layout to keep to, if any."""
    joiner = _Joiner(request, read, like)
    for name in read:
        with naming(name):
            joiner.add_main() if name == MAIN_TABLE else joiner.add_child(name)
    return Joined(tuple(joiner.tables), joiner.rows, tuple(joiner.warnings))


class _Joiner:
    def __init__(self, request: Request, read: dict[str, Table], like: tuple[Layout, ...]) -> None:
        self._request, self._read = request, read
        self._like = {table.name: table for table in like}
        self._placed: dict[str, _Placed] = {}
        self.tables: list[Layout] = []
        self.rows: dict[str, pd.DataFrame] = {}
        self.warnings: list[Problem] = []

    def add_main(self) -> None:
        read, time = self._read[MAIN_TABLE], self._request.time
        patients = np.full(len(read.kept), NOBODY)
        patients[read.kept] = pd.factorize(read.patient_keys)[0]
        twice = int(read.kept.sum() - patients.max() - 1)
        table = self._layout(MAIN_TABLE, time, repeats=bool(twice))
        if twice and not table.repeats:
            raise InputError(
                f"The patient id repeats in {counted(twice, 'row')}, unlike the real data's.",
                "Give each patient one row.",
            )
        if twice and not time and set(table.key) <= {table.patient_id}:
            raise InputError(
                f"The patient id `{table.patient_id}` repeats in {counted(twice, 'row')} of the "
                "main table, so that key is not unique.",
                "If the rows are visits, set `time` to the column that orders them. If they are "
                "duplicates, export each patient once.",
            )
        self._add(table, patients, patients)

    def add_child(self, name: str) -> None:
        child, as_read = self._request.tables[name], self._read[name].as_read
        link = child.link
        self._require(name, link.columns)
        self._require(link.to, link.keys)
        own, theirs = keys_of(as_read, link.columns), self._keys(link.to, link.keys)
        by_patient = link.keys == (patient_column(self._request, link.to),)
        if by_patient:
            theirs = self._keys(MAIN_TABLE, (str(self._request.patient_id),))
        elif twice := repeats(theirs):
            raise InputError(
                f"Its link is ambiguous: the key {_listed(link.keys)} has duplicates in "
                f"{counted(twice, 'row')} of the table `{link.to}`.",
                "Remove the duplicates, or link by all the columns that make the key, as in "
                "`link: {column: [a, b]}`.",
            )
        parent = MAIN_TABLE if by_patient else link.to
        found = positions(own, theirs)
        patients = _looked_up(self._placed[parent].patients, found)
        owned = not by_patient and (parent != MAIN_TABLE or self.tables[0].repeats)
        owners = _looked_up(self._placed[parent].places, found) if owned else patients
        table = self._layout(
            name,
            child.time,
            owner=parent if owned else None,
            parent=parent,
            link=dict(zip(link.columns, link.keys, strict=True)),
        )
        loose = own.isna().to_numpy()
        named = np.full(len(own), NOBODY)
        if table.patient_id and not by_patient:
            self._require(name, (table.patient_id,))
            ids = self._keys(MAIN_TABLE, (str(self._request.patient_id),))
            named = positions(self._keys(name, (table.patient_id,)), ids)
        stated = _looked_up(self._placed[MAIN_TABLE].patients, named)
        if torn := int(((found >= 0) & (named >= 0) & (stated != patients)).sum()):
            raise InputError(
                f"Its link is ambiguous: in {counted(torn, 'row')}, `{table.patient_id}` names "
                f"one patient and {_listed(link.columns)} another.",
                "Correct the export.",
            )
        self._report_orphans(name, link, (found < 0) & ~loose, loose & (named < 0))
        self._add(table, patients, owners)
        # Such as tests taken outside any stay: they belong to the patient, and keep their gap.
        unlinked, stated = f"{name} (no link)", np.where(loose, stated, NOBODY)
        if unlinked in self._like or (not self._like and (stated >= 0).any()):
            part = {"name": unlinked, "owner": None, "parent": None}
            self._add(self._like.get(unlinked, table.model_copy(update=part)), stated, stated)

    def _layout(self, name: str, time: str | None, **links: object) -> Layout:
        if name in self._like:
            return self._like[name]
        request, read = self._request, self._read[name]
        child = request.tables.get(name)
        patient_id, key = patient_column(request, name), key_columns(request, name)
        shown = {patient_id, *key, *(child.link.columns if child else ()), *read.schema.names}
        forms = {column.name: column.forms for column in read.schema.mixed}
        return Layout(
            name=name,
            file=name,
            table_schema=read.schema,
            rules=(child or request).rules,
            time=time,
            patient_id=patient_id,
            key=key,
            header=tuple(
                part for c in read.as_read if c in shown for part in part_names(c, forms.get(c, ()))
            ),
        ).model_copy(update=links)

    def _add(self, table: Layout, patients: np.ndarray, owners: np.ndarray) -> None:
        read = self._read[table.file]
        rows = read.rows.set_axis(np.flatnonzero(read.kept))
        rows = rows.assign(**{PATIENT: patients[rows.index], OWNER: owners[rows.index]})
        rows = self._timed(table, rows[rows[OWNER] >= 0])
        # Ties are settled by content, so that the order of the file changes nothing.
        content = pd.util.hash_pandas_object(rows.drop(columns=[PATIENT, OWNER]), index=False)
        times = [rows[table.time]] if table.time else []
        rows = rows.iloc[np.lexsort((content, *times, rows[OWNER]))]
        places = np.full(len(owners), NOBODY)
        places[rows.index] = np.arange(len(rows))
        self._placed[table.name] = _Placed(np.where(places < 0, NOBODY, patients), places)
        self.tables.append(table)
        self.rows[table.name] = rows.reset_index(drop=True)

    def _timed(self, table: Layout, rows: pd.DataFrame) -> pd.DataFrame:
        if not table.time or not (count := int(rows[table.time].isna().sum())):
            return rows
        cause = f"The time `{table.time}` is missing in {counted(count, 'row')}"
        if table.name == MAIN_TABLE or table.key:
            raise InputError(f"{cause}.", "Fill it in, or leave those rows out of the export.")
        left_out = Problem(cause=f"{cause}, and so they are left out.", fix="")
        self.warnings.append(about(table.file, left_out))
        return rows.dropna(subset=[table.time])

    def _report_orphans(
        self, name: str, link: Link, unknown: np.ndarray, empty: np.ndarray
    ) -> None:
        columns, problems = _listed(link.columns), []
        for count, cause in (
            (int(unknown.sum()), f"matches no row of the table `{link.to}`"),
            (int(empty.sum()), "is empty"),
        ):
            if count:
                problems.append(
                    Problem(
                        cause=f"The link {columns} {cause} in {counted(count, 'orphan row')}.",
                        fix="They are left out."
                        if link.orphans == "drop"
                        else "Export all tables for the same patients, or add `orphans: drop` to "
                        "`link` to leave such rows out.",
                    )
                )
        if link.orphans == "refuse":
            InputError.raise_if_any(problems)
        self.warnings += (about(name, problem) for problem in problems)

    def _keys(self, name: str, columns: tuple[str, ...]) -> pd.Series:
        return keys_of(self._read[name].as_read, columns)

    def _require(self, name: str, columns: tuple[str, ...]) -> None:
        InputError.raise_if_any(
            Problem(cause=f"The table `{name}` lacks its key `{column}`.", fix="Supply it.")
            for column in columns
            if column not in self._read[name].as_read
        )


def _looked_up(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    return np.append(values, NOBODY)[places]


def _listed(columns: tuple[str, ...]) -> str:
    return " with ".join(f"`{name}`" for name in columns)
