"""What is wrong with a history rule in a request. It names columns only, never a value."""

from collections.abc import Iterator

from gatekeeper.cohort.linked.scope import Scope
from gatekeeper.cohort.rules.checking import as_cell
from gatekeeper.core.history_rules import (
    REFERENCES,
    Agrees,
    Bound,
    Ends,
    FollowsTime,
    HistoryRule,
    NotEmpty,
    Once,
    OnlyFor,
    Running,
    Step,
    Total,
)
from gatekeeper.core.request import MAIN_TABLE
from gatekeeper.core.schema import Column


def qualified(rule: HistoryRule, scope: Scope) -> HistoryRule:
    """Add the table to each reference that is the bare name of a constant or an ancestor's."""
    known = scope.lasting | scope.own_constants
    named = {key: getattr(rule, key, None) for key in REFERENCES}
    return rule.model_copy(update={key: known[n] for key, n in named.items() if n in known})


def rule_faults(rule: HistoryRule, scope: Scope) -> Iterator[str]:
    table = scope.table
    if not table.repeats:
        yield "needs a table in which a patient can have several rows"
    elif not table.time and (
        isinstance(rule, Step | FollowsTime | Running | Ends) or getattr(rule, "row", None)
    ):
        yield "needs the table's `time`"
    elif unknown := list(_unknown(rule, scope)):
        yield from unknown
    else:
        yield from _misfits(rule, scope)


def _unknown(rule: HistoryRule, scope: Scope) -> Iterator[str]:
    for name in rule.names:
        if name not in scope.table.table_schema.names:
            yield f"names `{name}`, which is not a released column"
    known = set(scope.inheritable)
    if isinstance(rule, Bound):
        others = (t for t in scope.cohort.tables if t not in (scope.table, *scope.ancestors))
        known |= {f"{t.name}.{name}" for t in others for name in t.table_schema.names}
        known |= {*scope.own_constants.values()}
    for reference in rule.references:
        if reference not in known:
            whose = "another table" if isinstance(rule, Bound) else "an ancestor"
            yield f"names `{reference}`, which is no released, lasting column of {whose}"


def _misfits(rule: HistoryRule, scope: Scope) -> Iterator[str]:
    own, others = list(map(scope.column, rule.names)), [scope.locate(r) for r in rule.references]
    theirs = [column for _, column in others]
    if isinstance(rule, Ends | OnlyFor | Agrees) and rule.given:
        yield from _bad_values(rule.values, scope.column(rule.given))
    if isinstance(rule, Bound | OnlyFor) and rule.when:
        yield from _bad_values(rule.among, scope.locate(rule.when)[1])
    match rule:
        case Ends() | OnlyFor() | Once():
            pass
        case NotEmpty():
            yield from ["holds for the main table anyway"] * (scope.table.name == MAIN_TABLE)
        case Agrees():
            yield from _unlike(own[0], theirs[0])
        case Step(least=0, most=0):
            yield from _unlike(own[0], own[-1])
        case _ if labels := [c for c in (*own, *theirs[:1]) if c.is_categorical]:
            yield f"needs numbers or dates, but `{labels[0].name}` is {labels[0].type}"
        case Step():
            yield from _unlike(own[0], own[-1])
        case Running(how="gap"):
            yield from _unlike(own[1], scope.column(str(scope.table.time)))
        case Total() if own:
            yield from _unlike(own[0], theirs[0])
        case Bound() if theirs[0].is_temporal:
            yield from _unlike(own[0], theirs[0])
        case Bound() if own[0].is_temporal:
            numbers = scope.cohort.rows[others[0][0].name][theirs[0].name].dropna()
            if not numbers.between(1700, 2250).all():
                yield f"bounds a date by `{theirs[0].name}`, which holds neither dates nor years"
    if isinstance(rule, Bound) and rule.when:
        tables = {table.name for table, _ in others}
        if len(tables) > 1 or others[0][0] in scope.ancestors:
            yield "needs `when` in the table of its bound, which may not be an ancestor"


def _unlike(one: Column, other: Column) -> Iterator[str]:
    if (one.is_categorical, one.is_temporal) != (other.is_categorical, other.is_temporal):
        yield f"compares `{one.name}` with `{other.name}`, which is of another type"


def _bad_values(values: tuple[str, ...], column: Column) -> Iterator[str]:
    try:
        for value in values:
            as_cell(value, column)
    except ValueError:
        yield f"gives `{column.name}` a value that does not fit its type, {column.type}"
