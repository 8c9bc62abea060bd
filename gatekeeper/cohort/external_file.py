"""The files of an audit: a synthetic table made elsewhere, and the holdout kept from its maker.

A fault in either must never make the synthetic table look safer. So whatever would hide a real
row from the attacks is mended, where its meaning is clear, or else refused.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import POOLED
from gatekeeper.cohort.coarsen import released_rows
from gatekeeper.cohort.optout_list import Line
from gatekeeper.cohort.table import Table, as_table, as_written, id_problems
from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.request import Request, Source
from gatekeeper.core.schema import Column
from gatekeeper.formats.frames import part_of
from gatekeeper.formats.parse import Parsed, parse_sheet
from gatekeeper.formats.reading.cells import counted
from gatekeeper.formats.reading.labels import TRUTH, patient_key
from gatekeeper.formats.reading.sources import read_sheet

_MOST_UNSEEN = 0.2  # of a column's cells, beyond the share of real labels that occur only once


def read_like(request: Request, path: Path, table: Table, opt_outs: list[Line] | None) -> Table:
    """A file with the ids and released columns of `table`, in its labels."""
    needed = [*table.schema.written_names, *filter(None, [table.patient_id])]
    with InputError.within(path.name):
        parsed, problems = _parse(request, path, needed)
        InputError.raise_if_any([*problems, *id_problems(parsed, request)])
        holdout = as_table(parsed, request, table.schema, opt_outs)
        rows = _aligned(holdout.rows, table)
    return replace(holdout, rows=rows)


def require_other_patients(table: Table, holdout: Table) -> None:
    """Members in the holdout would make a leak look like something true of everyone."""
    fix = (
        "The request's data must be just what the generator was trained on, and the holdout "
        "just patients that it never saw."
    )
    if table.patient_id and (shared := len(set(table.patient_keys) & set(holdout.patient_keys))):
        raise InputError(f"{shared} patients of the holdout are also in the request's data.", fix)
    train, held = (
        pd.DataFrame(
            {"row": pd.util.hash_pandas_object(t.rows, index=False), "of": t.patient_keys}
        ).drop_duplicates()
        for t in (table, holdout)
    )
    equal = held[held["row"].isin(train["row"])]
    # Fresh patients match a training row as often as training patients match each other.
    natural = train["row"].duplicated(keep=False).mean() * len(held)
    if len(equal) > natural + 4 * np.sqrt(natural + 1):
        raise InputError(
            f"{equal['of'].nunique()} patients of the holdout are also in the request's data"
            + ", under other ids" * bool(table.patient_id)
            + ": far more of their rows are the same than chance explains.",
            fix,
        )


def read_synthetic(
    request: Request, path: Path, table: Table
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """The released columns in the cohort's own labels, and what a reader should know of them."""
    names = table.schema.written_names
    with InputError.within(path.name):
        parsed, problems = _parse(request, path, names)
        InputError.raise_if_any(problems)
        rows = _aligned(released_rows(parsed, request.columns), table)

    notes = [note.cause for note in parsed.notes]
    for name in parsed.types:
        if name not in names:
            real = _real_identifiers(parsed.rows[name], table)
            notes.append(
                f"Column `{name}` was not assessed and is not in the approved file."
                + f" {counted(real, 'value')} in it equal real identifiers: do not pass on the "
                "file as it was received." * bool(real)
            )
        elif request.columns[name].coarsen:
            notes.append(f"Column `{name}` was coarsened as the request asks.")
    for column in table.schema.columns:
        if unseen := _unseen(rows[column.name], table, column):
            notes.append(
                f"Column `{column.name}` has {counted(unseen, 'cell')} with a label that the real "
                "data lack."
            )
    return rows, tuple(notes)


def _parse(request: Request, path: Path, needed: list[str]) -> tuple[Parsed, list[Problem]]:
    """Another program wrote the file, so only the request's missing values apply."""
    source = Source(
        path=str(path), missing=request.data.missing, not_missing=request.data.not_missing
    )
    try:
        sheet = read_sheet(source, request.columns)
        known = {_plain(name): name for name in request.columns}
        names = [n if n in request.columns else known.get(_plain(n), n) for n in sheet.names]
        parsed, problems = parse_sheet(replace(sheet, names=names), source, request.columns)
    except InputError as error:
        # The request's `encoding` is that of its own data.
        resave = {"fix": "Save it as CSV in UTF-8."}
        InputError.raise_if_any(
            p.model_copy(update=resave) if "`encoding" in p.fix else p for p in error.problems
        )
        raise
    problems += (
        Problem(cause=f"Column `{name}` is missing.", fix="It needs the request's columns.")
        for name in needed
        if name not in parsed.types
    )
    return parsed, problems


def _plain(text: str) -> str:
    return re.sub(r"[\s_.'’]+", "", text.casefold())


def _meaning(label: str) -> object:
    """Equal for labels that differ only in spelling: `Yes` and `1`, `007` and `7.0`."""
    if re.fullmatch(r"[-+]?\d+([.,]\d+)?", label):
        return float(label.replace(",", "."))
    return TRUTH.get(label.casefold(), _plain(label))


def _aligned(rows: pd.DataFrame, table: Table) -> pd.DataFrame:
    """Return the rows in the real table's labels, or refuse them if they cannot be compared."""
    rows = part_of(rows, table.schema.names)
    for column in table.schema.columns:
        if column.is_categorical:
            real = table.rows[column.name].value_counts().index
            by_meaning = {_meaning(label): label for label in real[::-1]}
            codes, labels = pd.factorize(rows[column.name].to_numpy())
            meant = (x if x in real else by_meaning.get(_meaning(x), x) for x in labels)
            rows[column.name] = np.array([*meant, None], dtype=object)[codes]
    InputError.raise_if_any(_mismatches(rows, table))
    return rows


def _unseen(values: pd.Series, table: Table, column: Column) -> int:
    if not column.is_categorical:
        return 0
    known = [POOLED, *(column.public.categories or ()), *table.rows[column.name].dropna().unique()]
    return int((~values.dropna().isin(known)).sum())


def _mismatches(rows: pd.DataFrame, table: Table) -> Iterator[Problem]:
    for column in table.schema.columns:
        name, values, real = column.name, rows[column.name], table.rows[column.name]
        if values.isna().all():
            if real.notna().mean() * len(rows) > 20:
                yield Problem(
                    cause=f"Column `{name}` is empty, although the real data have values in it.",
                    fix="Supply it, or give it the role `drop` in the request.",
                )
        elif column.is_categorical:
            once = (real.value_counts() == 1).sum() / max(real.count(), 1)
            unseen = _unseen(values, table, column)
            if unseen > (_MOST_UNSEEN + once) * values.count() + 3:
                yield Problem(
                    cause=f"Column `{name}` has {counted(unseen, 'cell')} with a label that the "
                    "real data lack, so rows cannot be compared.",
                    fix="Use the labels of the real data.",
                )
        elif min(values.count(), real.count()) > 20 and not (
            real.min() <= values.quantile(0.75) and values.quantile(0.25) <= real.max()
        ):
            yield Problem(
                cause=f"Column `{name}` lies mostly outside the range of the real data, so rows "
                "cannot be compared.",
                fix="Use the units of the real data.",
            )


def _real_identifiers(values: pd.Series, table: Table) -> int:
    real = set(map(patient_key, table.identifiers))
    return sum(patient_key(written) in real for written in as_written(values))
