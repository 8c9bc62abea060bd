"""What a person should check in a column: how it was read, and what else it may mean."""

from collections.abc import Iterator

from gatekeeper.core.errors import Problem
from gatekeeper.core.kinds import Calendar, Clock, Code, Options, Quantity
from gatekeeper.formats.kinds import calendar, labels
from gatekeeper.formats.reading.cells import counted
from gatekeeper.formats.reading.columns import NUMERIC, RawColumn
from gatekeeper.formats.reading.mixed import suggested_spec

_HOLDS = {
    Quantity: "numbers with limits or a unit",
    Clock: "times of day or durations",
    Calendar: "dates that are written as numbers",
    Code: "codes that look like numbers",
    Options: "several ticked options in a cell",
}


def doubts(column: RawColumn) -> Iterator[Problem]:
    name, spec = column.name, column.spec
    if column.forms:
        return
    found = column.suggested_kind if spec and not spec.kind else None
    # A column that is declared as labels or as dates already has what these two kinds would add.
    settled = found and isinstance(found, Code | Calendar) and column.type in found.types
    if type(found) in _HOLDS and found and not settled:
        yield Problem(
            cause=f"Column `{name}` seems to hold {_HOLDS[type(found)]}, but is declared as a "
            f"plain {column.type}, so its released values may be implausible.",
            fix=f"Give it the kind `{found.name}`, as `gatekeeper init` would.",
        )
    elif isinstance(column.kind, Calendar) and column.kind.written == "serial":
        yield Problem(
            cause=f"Column `{name}` was read as a spreadsheet's dates, which count days from 1900.",
            fix="If its numbers are something else, declare it as `number`, without a kind.",
        )
    elif isinstance(column.kind, Code) and not spec:
        yield Problem(
            cause=f"Column `{name}` was read as codes, and keeps their spelling.",
            fix="If it holds measurements, declare it as `number`, without a kind.",
        )
    elif column.type in NUMERIC and calendar.may_be_serials(name, column.cells, column.stated):
        yield Problem(
            cause=f"Column `{name}` was read as numbers, which may be a spreadsheet's dates.",
            fix="If so, give it the type `date` and `kind: {name: calendar, written: serial}`.",
        )
    elif column.type == "category" and spec and not spec.kind and suggested_spec(column):
        yield Problem(
            cause=f"Column `{name}` seems to hold numbers or dates in a pattern or among words, "
            "but is declared as labels, of which the rare ones are pooled.",
            fix="Give it the type and `forms` that `gatekeeper init` would.",
        )
    if column.type == "category":
        yield from _twins(column)


def _twins(column: RawColumn) -> Iterator[Problem]:
    def surplus(groups: list[list[str]]) -> int:
        return sum(len(group) - 1 for group in groups)

    written, left = (
        sum(map(surplus, labels.twins(cells, column.present)))
        for cells in (column.written, column.cells)
    )
    differ = "that another repeats but for case, letter width or a final point"
    if written > left and not column.spec:
        yield Problem(
            cause=f"Column `{column.name}` has {counted(written - left, 'label')} {differ}.",
            fix="Each is read as the commoner one.",
        )
    if left:
        yield Problem(
            cause=f"Column `{column.name}` has {counted(left, 'label')} {differ}. It is ambiguous "
            "whether they mean the same, so they are kept apart.",
            fix="To join them, list the right spelling in `kind: {name: labels, spelled: [...]}`.",
        )
