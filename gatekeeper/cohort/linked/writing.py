"""A synthetic cohort as the tables of a release, joined by ids that no real patient has."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.cohort.cohort import OWNER, PATIENT, Cohort, Layout
from gatekeeper.cohort.extract import Extract
from gatekeeper.cohort.table import Table
from gatekeeper.core.history_rules import Step
from gatekeeper.core.request import MAIN_TABLE
from gatekeeper.core.schema import Column, Schema
from gatekeeper.formats.frames import with_columns
from gatekeeper.formats.reading.labels import patient_key


@dataclass(frozen=True)
class ForeignKey:
    columns: tuple[str, ...]
    stem: str
    parent_columns: tuple[str, ...]


@dataclass(frozen=True)
class ReleasedTable:
    stem: str  # the file's name without its suffix
    rows: pd.DataFrame
    schema: Schema
    source: Table
    real: pd.DataFrame  # the training rows that it stands for
    real_patients: np.ndarray
    patients: np.ndarray  # of `rows`
    primary_key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()


def released_tables(
    histories: Cohort, real: Extract, identifiers: frozenset[str]
) -> list[ReleasedTable]:
    """Return the files of a release, the main table first. `real` is the training patients."""
    prefix = _unused_prefix(identifiers)
    framed: dict[str, pd.DataFrame] = {}
    for part in histories.tables:
        framed[part.name] = _with_ids(part, histories, framed, prefix)
    released = []
    for part in histories.tables:
        if part.name == part.file:
            rows = _whole(part, histories.tables, framed)
            released.append(_released(part, rows, real.cohort, real.tables[part.file]))
    return released


def _whole(
    table: Layout, tables: tuple[Layout, ...], rows: dict[str, pd.DataFrame]
) -> pd.DataFrame:
    """A table's rows, together with those of its file that have an empty link."""
    parts = [rows[other.name] for other in tables if other.file == table.file]
    whole = pd.concat([frame for frame in parts if len(frame)] or parts[:1])
    # Rows of one time are in the order in which the rules read them.
    steps = [rule.previous or rule.column for rule in table.history_rules if isinstance(rule, Step)]
    if len(parts) > 1 or steps:
        sizes = [name for name in filter(None, [table.time, *steps]) if whole[name].dtype != object]
        owner = PATIENT if len(parts) > 1 else OWNER
        whole = whole.sort_values([owner, *dict.fromkeys(sizes)], kind="stable")
    return whole.reset_index(drop=True)


def stem_of(name: str) -> str:
    return "synthetic" if name == MAIN_TABLE else f"synthetic_{name}"


def _unused_prefix(identifiers: frozenset[str]) -> str:
    taken = {patient_key(written).rstrip("0123456789") for written in identifiers}
    prefix = "S"
    while prefix.casefold() in taken:
        prefix += "Y"
    return prefix


def _with_ids(
    table: Layout, histories: Cohort, framed: dict[str, pd.DataFrame], prefix: str
) -> pd.DataFrame:
    rows = histories.rows[table.name]

    def ids(numbers: np.ndarray, count: int) -> np.ndarray:
        width = len(str(count))
        return np.array([f"{prefix}{n:0{width}}" for n in range(1, count + 1)], object)[numbers]

    columns = {name: ids(np.arange(len(rows)), len(rows)) for name in table.key if name not in rows}
    for own, theirs in table.link.items():
        columns[own] = np.full(len(rows), None)
        if table.parent:
            places = rows[OWNER] if table.owner else histories.first_rows[rows[PATIENT]]
            columns[own] = framed[table.parent][theirs].to_numpy()[places]
    if table.patient_id:
        columns[table.patient_id] = ids(rows[PATIENT].to_numpy(), len(histories.first_rows))
    return with_columns(rows, columns)


def _released(table: Layout, rows: pd.DataFrame, real: Cohort, source: Table) -> ReleasedTable:
    columns = {name: Column(name=name, type="text", role="identifier") for name in table.header}
    foreign_keys = []
    if table.parent:
        parent = real.table(table.parent)
        for own, theirs in table.link.items():
            if theirs == parent.time:
                columns[own] = parent.table_schema.column(theirs).model_copy(update={"name": own})
        if table.owner or not parent.repeats:
            own_columns, their_columns = tuple(table.link), tuple(table.link.values())
            foreign_keys.append(ForeignKey(own_columns, stem_of(parent.name), their_columns))
    columns |= {column.name: column for column in table.table_schema.columns}
    key = table.key if table.repeats else tuple(filter(None, [table.patient_id]))
    trained = _whole(table, real.tables, real.rows)
    checked = table.table_schema if table.name == MAIN_TABLE else table.own_schema
    return ReleasedTable(
        stem=stem_of(table.name),
        rows=rows[list(table.header)],
        patients=rows[PATIENT].to_numpy(),
        schema=table.table_schema.model_copy(
            update={"columns": tuple(map(columns.get, table.header))}
        ),
        source=source,
        real=real.with_traits(trained, checked.names),
        real_patients=trained[PATIENT].to_numpy(),
        primary_key=() if table.repeats and key == (table.patient_id,) else key,
        foreign_keys=tuple(foreign_keys),
    )
