"""Each table of a linked request as a request of its own, so that it is read like any other."""

from collections.abc import Iterator
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter

from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.request import MAIN_TABLE, ChildTable, ColumnSpec, Request
from gatekeeper.core.schema import RELEASED_ROLES


def table_requests(request: Request) -> dict[str, Request]:
    """The main table first, and each parent before its children. Keys are never released."""
    InputError.raise_if_any(_problems(request))
    main = request.model_copy(update={"columns": _withheld(request, MAIN_TABLE)})
    requests, shared = {MAIN_TABLE: main}, Request.model_fields.keys()
    for name in _parents_first(request):
        child = request.tables[name]
        own = {field: getattr(child, field) for field in ChildTable.model_fields.keys() & shared}
        of_patients = {"target": None, "analyses": (), "opt_out": None, "one_row_per_patient": True}
        requests[name] = request.model_copy(
            update=own | of_patients | {"columns": _withheld(request, name), "tables": {}}
        )
    return requests


def patient_column(request: Request, name: str) -> str | None:
    columns = _described(request, name).columns
    return next((column for column, spec in columns.items() if spec.role == "patient_id"), None)


def key_columns(request: Request, name: str) -> tuple[str, ...]:
    """The table's columns that other tables point to."""
    links = [child.link for child in request.tables.values() if child.link.to == name]
    return tuple(dict.fromkeys(key for link in links for key in link.keys))


@contextmanager
def naming(table: str) -> Iterator[None]:
    """Says which table a problem is about."""
    try:
        yield
    except InputError as error:
        InputError.raise_if_any(about(table, problem) for problem in error.problems)


def about(table: str, problem: Problem) -> Problem:
    if table == MAIN_TABLE:
        return problem
    return Problem(cause=f"Table `{table}`: {problem.cause}", fix=problem.fix)


def _described(request: Request, name: str) -> Request | ChildTable:
    return request if name == MAIN_TABLE else request.tables[name]


def _withheld(request: Request, name: str) -> dict[str, ColumnSpec]:
    table = _described(request, name)
    keys = set(key_columns(request, name)) - {table.time}
    if isinstance(table, ChildTable):
        keys |= {*table.link.columns, *filter(None, [patient_column(request, name)])}
    else:
        keys -= {table.patient_id}
    columns = dict(table.columns)
    for key in keys:
        # As text, so that a long number keeps its last digits.
        kind = columns[key].type if columns[key].type in ("date", "datetime") else "text"
        columns[key] = ColumnSpec(type=kind, role="identifier", missing=columns[key].missing)
    return columns


def _parents_first(request: Request) -> list[str]:
    parents = {name: [child.link.to] for name, child in request.tables.items()}
    try:
        return [name for name in TopologicalSorter(parents).static_order() if name != MAIN_TABLE]
    except CycleError:
        raise InputError(
            "The tables' links form a circle.", "Link each table towards the main table."
        ) from None


def _problems(request: Request) -> Iterator[Problem]:
    if not request.patient_id:
        yield Problem(
            cause="Visits and linked tables need a patient id in the main table.",
            fix="Give one column the role `patient_id`.",
        )
    folded = [name.casefold() for name in (MAIN_TABLE, *request.tables)]
    if len(set(folded)) < len(folded):
        yield Problem(
            cause=f"A table is called `{MAIN_TABLE}`, or two tables' names differ only in case.",
            fix="Rename it.",
        )
        return
    for name in (MAIN_TABLE, *request.tables):
        table = _described(request, name)
        problems = list(_time_problems(table))
        if isinstance(table, ChildTable):
            problems += _link_problems(table, request)
        yield from (about(name, problem) for problem in problems)


def _time_problems(table: Request | ChildTable) -> Iterator[Problem]:
    if table.time is None:
        return
    spec = table.columns.get(table.time)
    in_link = isinstance(table, ChildTable) and table.time in table.link.columns
    if spec is None or spec.role not in RELEASED_ROLES or in_link:
        yield Problem(
            cause=f"The time `{table.time}` is not among the released columns.",
            fix="Name a column whose role is quasi, sensitive or other, and that is no link.",
        )
    elif spec.type not in ("integer", "number", "date", "datetime"):
        yield Problem(
            cause=f"The time `{table.time}` holds labels, which have no order.",
            fix="Name a column of numbers or dates.",
        )


def _link_problems(table: ChildTable, request: Request) -> Iterator[Problem]:
    link = table.link
    if link.to not in (MAIN_TABLE, *request.tables):
        yield Problem(
            cause=f"It is linked to `{link.to}`, which is no table of the request.",
            fix=f"Set `to` to one of {', '.join([MAIN_TABLE, *request.tables])}.",
        )
        return
    if not link.columns or len(link.columns) != len(link.keys):
        yield Problem(
            cause="Its link does not name as many columns on one side as on the other.",
            fix="Correct `link.column` or `link.key`.",
        )
    for name in link.columns:
        if name not in table.columns:
            yield Problem(cause=f"It has no column `{name}` to link by.", fix="Correct `link`.")
    for name in link.keys:
        if name not in _described(request, link.to).columns:
            yield Problem(
                cause=f"It is linked by `{name}`, which the table `{link.to}` does not have.",
                fix="Set `link.key` to that table's name for the column, or correct `link.to`.",
            )
