"""Columns that `check` can tell will come out implausible, whichever model is chosen."""

from collections.abc import Iterator

import pandas as pd

from gatekeeper.cohort.clean import clean, learn_domains
from gatekeeper.cohort.plausibility import implausible
from gatekeeper.cohort.table import Table
from gatekeeper.core.errors import Problem
from gatekeeper.core.kinds import Calendar, Quantity
from gatekeeper.core.request import Request
from gatekeeper.core.schema import Column
from gatekeeper.core.usefulness import Oddity
from gatekeeper.drafting.propose.columns import stray_codes
from gatekeeper.drafting.propose.kinds import refine_kinds

_AFTER_CLEANING: dict[Oddity, tuple[str, str]] = {
    "pooled": (
        "over a tenth of its cells hold rare labels, which are pooled",
        "If it holds numbers or times, declare that. Otherwise `coarsen` it, or drop it.",
    ),
    "gaps": ("too few patients have a value for any to be shown", "Give it the role `drop`."),
    "range": ("its extremes belong to a few patients, and are capped", "Consider dropping it."),
    "shares": (
        "protecting its rare values changes how often the others occur",
        "Export fewer labels or, for ticked options, one column for each.",
    ),
}


def column_warnings(table: Table, request: Request, smallest_cell: int) -> Iterator[Problem]:
    schema, rows = table.schema, table.rows
    domains = learn_domains(rows, table.patient_keys, schema, smallest_cell)
    for found in implausible(rows, clean(rows, schema, domains).rows, schema, smallest_cell):
        for oddity in [oddity for oddity in found.oddities if oddity in _AFTER_CLEANING][:1]:
            yield _warning(found.column, *_AFTER_CLEANING[oddity])
    drafted = refine_kinds(request.columns, rows, table.patient_keys)
    for column in (schema.column(name) for name in schema.written_names):
        kind, suggested = column.kind, drafted[column.name].kind
        if isinstance(suggested, Calendar) and suggested.weekly > getattr(kind, "weekly", False):
            reason = "it keeps to certain weekdays or hours, which no model is told"
            yield _warning(column.name, reason, "Give it `kind: {name: calendar, weekly: true}`.")
        elif column.type in Quantity.types and _undeclared_codes(rows[column.name], column):
            yield _warning(
                column.name,
                "it has a figure such as 999 far from its other values, which a model takes for a "
                "size",
                'List it under `missing`, or keep it with `forms: ["#", "999"]`.',
            )


def _undeclared_codes(values: pd.Series, column: Column) -> bool:
    plain = isinstance(column.kind, Quantity | None) and not column.forms
    return plain and bool(stray_codes(values))


def _warning(name: str, reason: str, fix: str) -> Problem:
    return Problem(cause=f"Column `{name}` may come out implausible: {reason}.", fix=fix)
