"""A patient's whole history as further columns of their one row, for attacks and metrics.

Counts, gaps and values do not change when a history is moved in time, and means hardly change
when it is jittered. So a copied history stays close to its source, however ordinary each visit is.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice, zip_longest

import pandas as pd

from gatekeeper.cohort.clean import DAY, as_numbers, from_numbers
from gatekeeper.cohort.cohort import PATIENT, Cohort, Layout
from gatekeeper.core.request import MAIN_TABLE
from gatekeeper.core.schema import Column, ColumnType, Role, Schema, Summary

_MOST_COLUMNS, _A_FILE = 48, 10  # in all, or of many files for each, beyond the numbers of rows
_FEWEST_PATIENTS = 20  # behind a kind of row that gets columns of its own
_PLACES = {"first": 0, "second": 1, "third": 2, "last": -1}


def with_summaries(cohort: Cohort, smallest_cell: int) -> Schema:
    """The main table's schema, followed by the summaries that suit these tables."""
    tables = cohort.history_tables
    fewest = max(_FEWEST_PATIENTS, smallest_cell)
    wanted = [_wanted(table, cohort.rows[table.name], fewest) for table in tables]
    most = max(_MOST_COLUMNS, _A_FILE * len({table.file for table in tables}))
    chosen = {*islice(_in_turn(wanted), most + len(tables))}
    schema = cohort.tables[0].table_schema
    columns = {column.name: column for column in schema.columns}
    for summary in chain.from_iterable(wanted):
        if summary in chosen:
            column = _column(summary, cohort.table(summary.table))
            columns.setdefault(column.name, column)
    return schema.model_copy(update={"columns": tuple(columns.values())})


def summarised(cohort: Cohort, schema: Schema) -> pd.DataFrame:
    """Return the cohort's records, with each summary of the schema that they lack."""
    rows = cohort.records
    columns, parts = dict(rows.items()), {}
    for column in schema.columns:
        if (summary := column.summary) and column.name not in rows:
            table, part = cohort.table(summary.table), (summary.table, summary.kind)
            if part not in parts:
                events = cohort.rows[table.name]
                parts[part] = events[events[table.kind] == summary.kind] if summary.kind else events
            values = _measured(summary, table, parts[part]).reindex(rows.index)
            if column.is_categorical:
                columns[column.name] = values.astype(object).where(values.notna(), None)
            else:
                values = values.fillna(0) if summary.measure in ("rows", "visits") else values
                columns[column.name] = from_numbers(values.to_numpy(dtype=float), column)
    return pd.DataFrame(columns, copy=False)


def _in_turn(lists: Iterable[Iterable[Summary]]) -> Iterator[Summary]:
    return filter(None, chain.from_iterable(zip_longest(*lists)))


def _wanted(table: Layout, rows: pd.DataFrame, fewest: int) -> list[Summary]:
    """List a table's summaries, the most telling first: by turns when it was, and what."""
    count = _of(table, "rows")
    if table.name != table.file:  # the rows without a link, which must not crowd out the others
        return count
    times = []
    if table.time:
        several = not rows[PATIENT].is_unique
        times = _of(table, "visits" if table.kind else "")
        times += _of(table, "first" + " last span first_gap second_gap" * several, table.time)
    if table.kind and table.time:
        times += _of(table, "first_kind second_kind third_kind", table.kind)
    return [*count, *_in_turn([times, _contents(table, rows, fewest)])]


def _of(
    table: Layout, measures: str, column: str | None = None, kind: str | None = None
) -> list[Summary]:
    # A patient's row is their first visit, so it has those values already.
    known = "first" if table.name == MAIN_TABLE and not kind else None
    return [
        Summary(table=table.name, measure=measure, column=column, kind=kind)
        for measure in measures.split()
        if measure != known
    ]


def _contents(table: Layout, rows: pd.DataFrame, fewest: int) -> Iterator[Summary]:
    """Yield the summaries of what was found, from the commonest kind of row down."""
    schema, of = table.table_schema, partial(_of, table)
    numbers = [name for name in table.varying if schema.column(name).type in ("integer", "number")]
    numbers.sort(key=lambda name: -rows[name].nunique())
    series: list[tuple[str | None, str | None]] = []
    if table.kind:
        each = rows[[PATIENT, table.kind, *numbers]].groupby(table.kind).nunique()
        each = each[each[PATIENT] >= fewest].sort_values(PATIENT, ascending=False, kind="stable")
        for kind in each.index[:_MOST_COLUMNS]:
            measured: list[str | None] = [name for name in numbers if each.loc[kind, name] > 1]
            series += [(name, kind) for name in measured[:2] or [None]]
    else:
        labels = [name for name in table.varying if schema.column(name).is_categorical]
        yield from (summary for name in labels[:4] for summary in of("last", name))
        series = [(name, None) for name in numbers if rows[name].nunique() > 1]
    for place, (name, kind) in enumerate(series):
        yield from of("rows", None, kind) if kind else ()
        if name:
            yield from of("mean change first second" if place < 3 else "mean change", name, kind)
        elif table.time:
            yield from of("first", table.time, kind)
    own_constants = [name for name in table.constant if name not in table.inherited]
    yield from (summary for name in own_constants for summary in of("first", name))


def _column(summary: Summary, table: Layout) -> Column:
    """An outsider may know how often and when a patient came, but not what was found."""
    about = table.table_schema.column(summary.column) if summary.column else None
    kind: ColumnType = "integer"
    role: Role = "other" if summary.kind else "quasi"
    if about:
        shown = summary.measure in _PLACES or summary.measure.endswith("_kind")
        kind = about.type if shown else "number"
        sensitive = about.role == "sensitive" and summary.measure in ("first_kind", "mean", "last")
        role = "sensitive" if sensitive else "other"
    words = " ".join(filter(None, [summary.kind, summary.column]))
    name = f"{summary.table}: {words}{', ' * bool(words)}{summary.measure.replace('_', ' ')}"
    return Column(name=name, type=kind, role=role, summary=summary)


def _measured(summary: Summary, table: Layout, rows: pd.DataFrame) -> pd.Series:
    """By patient. One who has no such rows is absent."""
    measure = summary.measure
    if measure == "visits":
        rows = rows.drop_duplicates([PATIENT, table.time])
    if summary.column is None:
        return rows[PATIENT].value_counts()
    if measure.endswith("_kind"):  # the rows of one visit have no order of their own
        rows = rows.sort_values([PATIENT, table.time, summary.column], kind="stable")
    rows = rows[[PATIENT, summary.column]].dropna()
    if measure.endswith(("_gap", "_kind")):
        rows = rows.drop_duplicates()
    cells = rows[summary.column]
    values = pd.Series(
        cells.to_numpy() if cells.dtype == object else as_numbers(cells), rows[PATIENT].to_numpy()
    )
    if cells.dtype.kind == "M" and measure not in _PLACES:  # a length of time is given in days
        values = values / DAY
    if measure == "change" or measure.endswith("_gap"):
        values = values.groupby(level=0).diff().abs().dropna()
    each = values.groupby(level=0)
    if measure in ("mean", "change"):
        # Sums in another order differ in the last bits, which must not hide an exact copy.
        return each.mean().round(9)
    if measure == "span":
        return each.max() - each.min()
    return each.nth(_PLACES[measure.partition("_")[0]])
