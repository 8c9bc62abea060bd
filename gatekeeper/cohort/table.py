"""One table of a request, checked against the request and cut down to what may be released."""

import difflib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gatekeeper.cohort import damaged_ids, optout, roles, rules, source_rows
from gatekeeper.cohort.coarsen import coarsen, coarsening_problems, released_rows
from gatekeeper.cohort.optout_list import Line
from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.record import ColumnTreatment
from gatekeeper.core.request import ColumnSpec, Request
from gatekeeper.core.schema import RELEASED_ROLES, Schema, TaskKind
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.frames import part_of
from gatekeeper.formats.parse import Parsed, parse_sheet
from gatekeeper.formats.reading.cells import ColumnLabels, counted
from gatekeeper.formats.reading.sources import read_sheet

MOST_CLASSES = 100
_NAME_RELEASED = "Name a column whose role is quasi, sensitive or other."


@dataclass(frozen=True)
class Table:
    schema: Schema
    rows: pd.DataFrame  # the released columns, after opt-outs and coarsening
    patient_keys: np.ndarray  # one `str` a row
    patient_id: str | None
    identifiers: frozenset[str]  # the values of the id and identifier columns
    opted_out: int | None  # patients; None without a list
    fingerprint: str
    treatments: tuple[ColumnTreatment, ...]
    dialect: Dialect
    warnings: tuple[Problem, ...]
    labels: dict[str, ColumnLabels]  # of an SPSS, Stata or SAS source, by column
    source: source_rows.SourceRows  # for the ledger
    as_read: pd.DataFrame  # every row and column, so that other tables can be linked to them
    kept: np.ndarray  # which of those are in `rows`


def load_cohort(request: Request) -> Table:
    """Raises InputError with every problem of the request and its data at once."""
    table = load_table(request, fewest_columns=2)
    doubts = roles.role_warnings(table.rows, table.patient_keys, table.schema)
    return replace(table, warnings=(*table.warnings, *doubts))


def load_table(request: Request, fewest_columns: int = 1) -> Table:
    """Without the doubts about roles, which depend on knowing each row's patient."""
    problems = list(_request_problems(request, fewest_columns))
    opt_outs = None
    try:
        opt_outs = optout.read_opt_outs(request)
    except InputError as error:
        problems += error.problems
    try:
        sheet = read_sheet(request.data, request.columns)
        parsed, unread = parse_sheet(sheet, request.data, request.columns)
    except InputError as error:
        InputError.raise_if_any([*error.problems, *problems])
        raise
    problems += [*_column_problems(parsed, request), *unread, *id_problems(parsed, request)]
    problems += roles.undeclared_patient_ids(parsed.rows, request)
    schema = _schema(request, parsed)
    problems += rules.problems(request.rules, schema)
    problems += _target_problems(parsed.rows, request)
    InputError.raise_if_any(problems)
    table = as_table(parsed, request, schema, opt_outs)
    InputError.raise_if_any(_target_problems(table.rows, request))
    return table


def as_table(
    parsed: Parsed, request: Request, schema: Schema, opt_outs: list[Line] | None
) -> Table:
    specs = {name: request.columns[name] for name in parsed.types if name in request.columns}
    released = tuple(name for name, spec in specs.items() if spec.role in RELEASED_ROLES)
    keys = source_rows.patient_keys(parsed.rows, request.patient_id, released)
    listed = optout.match(opt_outs or [], lambda wanted: set(wanted).intersection(keys))
    leaving = pd.Series(keys).isin(listed.keys).to_numpy()
    if leaving.all():
        raise InputError("Every patient is on the opt-out list.", "Check `opt_out`.")
    warnings = list(parsed.notes)
    if opt_outs is not None:
        warnings += optout.notes(listed, request.patient_id)
    staying = np.flatnonzero(~leaving)
    keys, rows = keys[staying], part_of(released_rows(parsed, specs), schema.names, staying)
    return Table(
        schema=schema,
        rows=rows,
        patient_keys=keys,
        patient_id=request.patient_id,
        identifiers=_identifiers(parsed.rows, specs),
        opted_out=None if opt_outs is None else len(listed.keys),
        fingerprint=parsed.fingerprint,
        treatments=tuple(
            ColumnTreatment(
                name=name,
                type=spec.type,
                role=spec.role,
                coarsened=str(spec.coarsen) if spec.coarsen and name in rows else None,
                two_valued=name in rows and rows[name].nunique() <= 2,
            )
            for name, spec in specs.items()
        ),
        dialect=parsed.dialect,
        warnings=tuple(warnings),
        labels=parsed.labels,
        source=source_rows.SourceRows(
            part_of(parsed.rows, parsed.types, staying), keys, request.patient_id, released
        ),
        as_read=parsed.rows,
        kept=~leaving,
    )


def _identifiers(rows: pd.DataFrame, specs: dict[str, ColumnSpec]) -> frozenset[str]:
    names = (name for name, spec in specs.items() if spec.role in ("patient_id", "identifier"))
    return frozenset().union(*(as_written(rows[name]) for name in names))


def as_written(values: pd.Series) -> pd.Series:
    """The distinct values, as text."""
    distinct = values.dropna().drop_duplicates()
    return distinct.map("{:.15g}".format) if distinct.dtype == float else distinct.astype(str)


def id_problems(parsed: Parsed, request: Request) -> Iterator[Problem]:
    name = request.patient_id
    if name not in parsed.types:
        return
    ids = parsed.rows[name]
    if count := int(ids.isna().sum()):
        yield Problem(
            cause=f"The patient id `{name}` is missing in {counted(count, 'row')}.",
            fix="Fill it in, or leave those rows out of the export.",
        )
    for cause, damaged in damaged_ids.damage(ids.dropna().unique()).items():
        yield Problem(
            cause=f"{cause}: `{name}`, in {counted(int(ids.isin(damaged).sum()), 'row')}.",
            fix="Export the table again, with that column as text.",
        )


def _schema(request: Request, parsed: Parsed) -> Schema:
    in_order = (*parsed.types, *request.columns)
    specs = {name: request.columns[name] for name in in_order if name in request.columns}
    columns = tuple(
        column
        for name, spec in specs.items()
        if spec.role in RELEASED_ROLES
        for column in spec.as_columns(name)
    )
    target = request.target
    task: TaskKind | None = None if target is None else "numeric"
    if target in specs and parsed.types.get(target) in ("category", "boolean"):
        classes = coarsen(parsed.rows[target].to_numpy(), specs[target])
        task = "binary" if pd.Series(classes).nunique() <= 2 else "multiclass"
    return Schema(columns=columns, target=target, task=task, analyses=request.analyses)


def _request_problems(request: Request, fewest_columns: int) -> Iterator[Problem]:
    specs = request.columns
    released = {name: spec for name, spec in specs.items() if spec.role in RELEASED_ROLES}
    if len(ids := [name for name, spec in specs.items() if spec.role == "patient_id"]) > 1:
        yield Problem(
            cause=f"Several columns have the role patient_id: {', '.join(ids)}.",
            fix="Keep one, and give the others the role `identifier`.",
        )
    if request.opt_out and not ids:
        yield Problem(
            cause="An opt-out list needs a patient id.",
            fix="Give one column the role `patient_id`.",
        )
    for name, spec in released.items():
        yield from coarsening_problems(name, spec)
        if name in request.whole_columns and len(spec.parts(name)) > 2:
            yield Problem(
                cause=f"Column `{name}` has several numbers, units or precisions, so it cannot be "
                "the target, the time or part of an analysis.",
                fix="Export each number as a column of its own, in one unit.",
            )
        if spec.type == "text":
            yield Problem(
                cause=f"Column `{name}` is free text, which cannot be released.",
                fix="Give it the role `drop` or, if it holds labels, the type `category`.",
            )
    for analysis in request.analyses:
        yield from (
            Problem(
                cause=f"The analysis `{analysis}` uses `{name}`, which is not among the released "
                "columns.",
                fix=_NAME_RELEASED if name in specs else suggestion(name, released, _NAME_RELEASED),
            )
            for name in analysis.columns
            if name not in released
        )
    if request.target is None:
        if len(released) < fewest_columns:
            few = "Fewer than two columns" if released else "No column"
            yield Problem(cause=f"{few} would be released.", fix="Release further columns.")
    elif request.target not in released:
        yield Problem(
            cause=f"The target `{request.target}` is not among the released columns.",
            fix=suggestion(request.target, released, _NAME_RELEASED),
        )
    elif released[request.target].type in ("date", "datetime"):
        yield Problem(
            cause=f"The target `{request.target}` is a date.",
            fix="Choose a column of numbers or labels.",
        )
    elif len(released) < 2:
        yield Problem(cause="Only the target would be released.", fix="Release further columns.")


def _column_problems(parsed: Parsed, request: Request) -> Iterator[Problem]:
    extra = [name for name in parsed.types if name not in request.columns]
    for name in extra:
        yield Problem(
            cause=f"Column `{name}` is in the data but not in the request.",
            fix="Add it under `columns`, with the role `drop` if it must not be released.",
        )
    for name in request.columns:
        if name not in parsed.types:
            yield Problem(
                cause=f"Column `{name}` is in the request but not in the data.",
                fix=suggestion(name, extra, "Remove it from the request, or export it too."),
            )


def _target_problems(rows: pd.DataFrame, request: Request) -> Iterator[Problem]:
    name = request.target
    if name is None or name not in rows or name not in request.columns:
        return
    spec, count = request.columns[name], rows[name].nunique()
    if count < 2:
        yield Problem(
            cause=f"The target `{name}` has {counted(count, 'distinct value')} only.",
            fix="Choose another target.",
        )
    elif spec.type == "category" and not spec.coarsen and count > max(MOST_CLASSES, len(rows) / 20):
        yield Problem(
            cause=f"The target `{name}` has {count:,} classes, too many to predict.",
            fix="Choose another target, `coarsen` it, or declare it as a number if it is one.",
        )


def suggestion(name: str, among: Iterable[str], otherwise: str) -> str:
    """Return the fix for a column's name that may be mistyped."""
    folded = {other.casefold(): other for other in among}
    close = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f"Did you mean `{folded[close[0]]}`?" if close else otherwise
