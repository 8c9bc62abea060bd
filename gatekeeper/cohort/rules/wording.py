"""Rules in words, and what is wrong with one. Both name columns only, never a value."""

from collections.abc import Iterator, Sequence
from datetime import date

from gatekeeper.cohort.rules.checking import as_cell
from gatekeeper.core.clinical_rules import (
    Absent,
    Age,
    ClinicalRule,
    Combination,
    Conditional,
    Derived,
    Equal,
    Nested,
    Order,
    Present,
    Range,
)
from gatekeeper.core.errors import Problem
from gatekeeper.core.schema import Column, Schema


def describe(rule: ClinicalRule) -> str:
    match rule:
        case Range(low=0, high=None, plus=None):
            return f"{rule.column} ≥ 0"
        case Range():
            return f"{' plus '.join(rule.names)} stays within the range in the request"
        case Order():
            return f"{rule.first} ≤ {rule.second}"
        case Derived(given=str(given)):
            return f"{rule.equation} {_where(given, rule.values)}"
        case Derived():
            return rule.equation
        case Age():
            return f"{rule.column} is the time from {rule.born} to {rule.at}"
        case Combination():
            return f"{rule.column} has a set value {_where(rule.given, list(rule.values))}"
        case Absent():
            return f"{rule.column} is empty {_where(rule.given, rule.values)}"
        case Present():
            return f"{rule.column} is filled in {_where(rule.given, rule.values)}"
        case Equal():
            return f"{rule.column} = {rule.to} {_where(rule.given, rule.values)}"
        case Nested():
            return f"each {rule.column} belongs to one {rule.within}"


def _where(given: str, values: Sequence[str]) -> str:
    if list(values) == [""]:
        return f"where {given} is empty"
    count = "one value" if len(values) == 1 else f"each of {len(values)} values"
    return f"for {count} of {given}"


def problems(rules: Sequence[ClinicalRule], schema: Schema) -> list[Problem]:
    """Every reason why a rule cannot be applied to these columns."""
    return [
        Problem(cause=f"Rule {number} ({rule.kind}) {fault}.", fix="Correct the rule or remove it.")
        for number, rule in enumerate(rules, 1)
        for fault in _faults(rule, schema)
    ]


def _faults(rule: ClinicalRule, schema: Schema) -> Iterator[str]:
    if unknown := [name for name in rule.names if name not in schema.names]:
        yield from (f"names `{name}`, which is not a released column" for name in unknown)
        return
    own, *others = columns = [schema.column(name) for name in rule.names]
    if own in others:
        yield f"relates `{own.name}` to itself"
    if isinstance(rule, Derived) and rule.given is not None:
        yield from _misfits([value for value in rule.values if value], schema.column(rule.given))
        columns = [schema.column(name) for name in rule.operands]
    match rule:
        case Combination():
            yield from _misfits(list(rule.values), others[0])
            yield from _misfits(list(rule.values.values()), own)
        case Conditional():
            yield from _misfits([value for value in rule.values if value], others[0])
            if len({(c.is_categorical, c.is_temporal) for c in (own, *others[1:])}) > 1:
                yield f"compares `{own.name}` with a column of another type"
        case Nested():
            sized = [column for column in columns if not column.is_categorical]
            yield from (f"needs labels, but `{c.name}` is {c.type}" for c in sized)
        case _ if labels := [column for column in columns if column.is_categorical]:
            yield from (f"needs numbers or dates, but `{c.name}` is {c.type}" for c in labels)
        case Order() if own.is_temporal != others[0].is_temporal:
            yield "compares a date with a number"
        case Age() if own.is_temporal:
            yield f"needs a number, but `{own.name}` is {own.type}"
        case Range(plus=str()) if others[0].is_temporal:
            yield f"needs a number as `plus`, but `{others[0].name}` is {others[0].type}"
        case Range():
            bounds = [bound for bound in (rule.low, rule.high) if bound is not None]
            if any(isinstance(bound, date) != own.is_temporal for bound in bounds):
                kind = "dates such as 2024-12-31" if own.is_temporal else "numbers"
                yield f"needs {kind} as the bounds of `{own.name}`"


def _misfits(values: Sequence[str], column: Column) -> Iterator[str]:
    try:
        for value in values:
            as_cell(value, column)
    except ValueError:
        yield f"gives `{column.name}` a value that does not fit its type, {column.type}"
