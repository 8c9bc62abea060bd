"""An approved file under today's names, cut to the tables and columns that are asked for."""

import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from gatekeeper.cohort.cohort import Cohort, Layout
from gatekeeper.cohort.external_file import read_synthetic
from gatekeeper.cohort.extract import read_outside_file
from gatekeeper.cohort.linked.writing import stem_of
from gatekeeper.cohort.omop.fields import cdm_name
from gatekeeper.core.codebook import PROFILE, Codebook, Package, Resource
from gatekeeper.core.record import Candidate, Record, ReleasedFile
from gatekeeper.core.request import MAIN_TABLE, ChildTable, ColumnSpec, Request
from gatekeeper.core.schema import RELEASED_ROLES, Schema
from gatekeeper.execution.workspace import Workspace
from gatekeeper.files import sha256_of
from gatekeeper.formats import released
from gatekeeper.formats.codebook import build_codebook
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.write import csv_dialect, require_room
from gatekeeper.pipeline.inputs import Inputs
from gatekeeper.pipeline.last_check import Approved, write_files
from gatekeeper.release.copies import Copy


class Unfit(Exception):
    """The file cannot serve this request. The message ends the sentence "It is not reused: …"."""


@dataclass(frozen=True)
class Source:
    """The earlier table that one of today's comes from."""

    table: str
    columns: dict[str, str]  # from today's names to the earlier ones


def sources_of(inputs: Inputs, found: dict[tuple[str, str], tuple[str, str]]) -> dict[str, Source]:
    """Return each table's source. `found` is what the ledger knows of today's columns."""
    sources = {}
    for table in _files(inputs):
        wanted = _released(inputs.request, table.name)
        if lacking := [name for name in wanted if (table.name, name) not in found]:
            raise Unfit(f"it lacks the column `{lacking[0]}`")
        pairs = {name: found[table.name, name] for name in wanted}
        earlier = next((name for name, _ in pairs.values()), table.name)
        sources[table.name] = Source(earlier, {now: then for now, (_, then) in pairs.items()})
    return sources


@dataclass(frozen=True, eq=False)
class EarlierFile:
    copy: Copy
    inputs: Inputs
    sources: dict[str, Source]  # by today's table

    @property
    def record(self) -> Record:
        return self.copy.record

    @property
    def request(self) -> Request:
        assert self.record.request
        return self.record.request

    @property
    def candidate(self) -> Candidate:
        assert self.record.decision.selected
        return self.record.candidate(self.record.decision.selected)

    @cached_property
    def specs(self) -> dict[str, tuple[ColumnSpec, ColumnSpec]]:
        """Each column as today's request has it, and as the earlier one had."""
        specs = {}
        for table, source in self.sources.items():
            if source.table not in (MAIN_TABLE, *self.request.tables):
                raise Unfit(f"it lacks the table `{table}`")
            now, then = _table(self.inputs.request, table), _table(self.request, source.table)
            if (now.time and source.columns[now.time]) != then.time:
                raise Unfit("its rows are ordered by another time")
            for name, earlier in source.columns.items():
                if earlier not in _released(self.request, source.table):
                    raise Unfit(f"it lacks the column `{name}`")
                specs[f"{table}.{name}"] = now.columns[name], then.columns[earlier]
        return specs

    @property
    def is_whole(self) -> bool:
        """Whether all its columns go out, under the same names."""
        then = {name: _released(self.request, name) for name in (MAIN_TABLE, *self.request.tables)}
        return {name: {c: c for c in columns} for name, columns in then.items()} == {
            name: source.columns for name, source in self.sources.items()
        }

    @property
    def answers_alike(self) -> bool:
        """Whether what was measured of its usefulness is what this request would measure."""
        request = self.inputs.request
        if request.analyses and self.record.version < 3:  # its fits may not have converged
            return False
        return self.is_whole and request.target in (None, self.request.target)

    @property
    def has_new_roles(self) -> bool:
        """Whether this request would have it attacked through or for a further column."""
        return any(now.role not in ("other", then.role) for now, then in self.specs.values())

    @cached_property
    def cohort(self) -> Cohort:
        """Its synthetic patients, read like an outside file."""
        format = self.request.output.format
        with tempfile.TemporaryDirectory() as folder:
            for name, source in self.sources.items():
                resource = self._resource(source.table)
                cells = self._cut(name, _plain_cells(self.copy, resource))
                _write_plainly(cells, Path(folder, f"{stem_of(name)}.{format}"), resource)
            main = Path(folder, f"{stem_of(MAIN_TABLE)}.{format}")
            return read_outside_file(self.inputs.request, main, self.inputs.extract)[0]

    def write(self, work: Workspace, added: Approved | None = None) -> Approved:
        """Write its rows as they are spelt, and after them those of an extension's own files."""
        if self.request.omop:
            return self._write_unchanged(work)
        output, private = self.inputs.request.output, self.candidate.budget is not None
        more = _read_back(added.codebook, work) if added else {}
        nobody = self.inputs.members.cohort.of(np.zeros(0, int))
        *_, tables = write_files(self.inputs, work, nobody, private)
        if self._is_spelt_as(csv_dialect(output, tables[0].dialect)):
            cells = {stem_of(name): self._cut(name) for name in self.sources}
        else:
            write_files(self.inputs, work, self.cohort, private)
            cells = _read_back(build_codebook(tables, output), work)
        ids = {
            stem_of(table.name): [released.heading(n, output.format) for n in self._ids(table)]
            for table in _files(self.inputs)
        }
        digits = pd.concat([released.id_numbers(cells[stem], ids[stem]) for stem in ids])
        last, width = max(map(int, digits), default=0), min(map(len, digits), default=0)
        files, untouched = [], self.is_whole and not added
        for table in tables:
            path, rows = table.path, cells[table.path.stem]
            if added:
                own = released.renumbered(more[path.stem], ids[path.stem], last, width)
                rows = released.appended(rows, own)
            require_room(output, len(rows))
            if untouched and path.suffix != ".csv" and path.name in self.copy.files:
                path.write_bytes(self.copy.files[path.name])
            else:
                released.write_cells(rows, path, csv_dialect(output, table.dialect))
            shape = {"rows": len(rows), "columns": len(rows.columns)}
            files.append(ReleasedFile(name=path.name, sha256=sha256_of(path), **shape))
        return Approved(tuple(files), build_codebook(tables, output))

    def _write_unchanged(self, work: Workspace) -> Approved:
        assert self.record.codebook
        for file in self.record.data_files:
            (work.folder / file.name).write_bytes(self.copy.files[file.name])
        package = Package(profile=PROFILE, resources=self.record.codebook.package.resources)
        return Approved(self.record.data_files, Codebook.of(package))

    def require_ids(self) -> None:
        """Raise Unfit unless each of today's id columns has its like in the file."""
        for table in _files(self.inputs):
            self._id_names(table)

    def _is_spelt_as(self, dialect: Dialect) -> bool:
        then, now = self.request.output, self.inputs.request.output
        fields = self._resource(MAIN_TABLE).table_schema.fields
        return (then.format, then.dialect) == (now.format, now.dialect) and all(
            field.decimal_char in (None, dialect.decimal)
            and (field.format or "%Y%m%d").startswith((dialect.date_format, "%Y%m%d"))
            for field in fields
        )

    def _cut(self, name: str, cells: pd.DataFrame | None = None) -> pd.DataFrame:
        """Return the wanted columns under today's names, in the file's own order."""
        source, format = self.sources[name], self.request.output.format
        cells = self._cells(self._resource(source.table)) if cells is None else cells
        pairs = source.columns | self._id_names(self.inputs.extract.cohort.table(name))
        names = {released.heading(b, format): released.heading(a, format) for a, b in pairs.items()}
        return cells[[column for column in cells if column in names]].rename(columns=names)

    def _header(self, table: Layout) -> list[str]:
        """Return a file's columns. In the cohort a mixed column is several."""
        named = _table(self.inputs.request, table.name).columns
        return [name for name in table.header if name in named]

    def _ids(self, table: Layout) -> list[str]:
        """Return a table's columns of synthetic ids. A link may hold a time too, which is none."""
        cohort, own = self.inputs.extract.cohort, _released(self.inputs.request, table.name)
        time = cohort.table(table.parent).time if table.parent else None
        return [n for n in self._header(table) if n not in own and table.link.get(n, "") != time]

    def _id_names(self, table: Layout) -> dict[str, str]:
        """Pair the columns of ids and links by their part in the request."""
        source, request = self.sources[table.name], self.inputs.request
        now, then = _keys(request, table.name), _keys(self.request, source.table)
        pairs = {name: then[part] for part, name in now.items() if part in then}
        held = {field.name for field in self._resource(source.table).table_schema.fields}
        wanted = [name for name in self._header(table) if name not in source.columns]
        if any(pairs.get(name, name) not in held for name in wanted):
            raise Unfit(f"its table `{table.name}` is linked otherwise")
        return {name: pairs.get(name, name) for name in wanted}

    def _cells(self, resource: Resource) -> pd.DataFrame:
        return released.read_cells(self.copy.files[resource.path], resource)

    def _resource(self, table: str) -> Resource:
        assert self.record.codebook
        resources = self.record.codebook.package.resources
        stem = cdm_name(table) if self.request.omop else stem_of(table)
        return next(found for found in resources if Path(found.path).stem == stem)


def rows_in_common(
    copy: Copy, inputs: Inputs, found: dict[tuple[str, str], tuple[str, str]]
) -> Cohort | None:
    """Return a file's main table in those of today's columns that it has too, if there are two."""
    then, now, main = copy.record.request, inputs.request, inputs.extract.main
    if then is None or copy.record.codebook is None:
        return None
    resource = copy.record.codebook.package.resources[0]
    held = {field.name for field in resource.table_schema.fields}
    names = {
        released.heading(earlier, resource.format): column
        for column in main.schema.columns
        for table, earlier in [found.get((MAIN_TABLE, column.name), ("", ""))]
        if table == MAIN_TABLE and not column.forms
        if then.columns[earlier].coarsen == now.columns[column.name].coarsen
    }
    names = {earlier: column for earlier, column in names.items() if earlier in held}
    if len(names) < 2:
        return None
    schema = Schema(columns=tuple(names.values()))
    cells = _plain_cells(copy, resource)[list(names)].set_axis(schema.names, axis=1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, resource.path)
        _write_plainly(cells, path, resource)
        return Cohort.flat(schema, read_synthetic(now, path, replace(main, schema=schema))[0])


def _plain_cells(copy: Copy, resource: Resource) -> pd.DataFrame:
    cells = released.read_cells(copy.files[resource.path], resource)
    return released.with_iso_dates(cells, resource)


def _write_plainly(cells: pd.DataFrame, path: Path, resource: Resource) -> None:
    """Write in UTF-8, for the reader of outside files."""
    delimiter = resource.dialect.delimiter if resource.dialect else ","
    released.write_cells(cells, path, Dialect(delimiter=delimiter))


def _read_back(codebook: Codebook, work: Workspace) -> dict[str, pd.DataFrame]:
    return {
        Path(found.path).stem: released.read_cells((work.folder / found.path).read_bytes(), found)
        for found in codebook.package.resources
    }


def _files(inputs: Inputs) -> list[Layout]:
    return [table for table in inputs.extract.cohort.tables if table.name == table.file]


def _table(request: Request, name: str) -> Request | ChildTable:
    return request if name == MAIN_TABLE else request.tables[name]


def _released(request: Request, name: str) -> list[str]:
    table, keys = _table(request, name), set(_keys(request, name).values())
    specs = table.columns.items()
    return [n for n, spec in specs if spec.role in RELEASED_ROLES and n not in keys - {table.time}]


def _keys(request: Request, name: str) -> dict[tuple[str, int], str]:
    """Return a table's patient id, its link, and the columns that other tables point to."""
    table = _table(request, name)
    pointed = (key for c in request.tables.values() if c.link.to == name for key in c.link.keys)
    parts = {
        "patient": [n for n, spec in table.columns.items() if spec.role == "patient_id"],
        "link": table.link.columns if isinstance(table, ChildTable) else (),
        "key": dict.fromkeys(pointed),
    }
    return {(part, i): n for part, names in parts.items() for i, n in enumerate(names)}
