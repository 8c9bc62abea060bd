"""Which rows break a rule."""

import ast
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import DAY, POOLED, as_numbers, decimals_of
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
from gatekeeper.core.forms import form_column, number_columns
from gatekeeper.core.schema import Column, Domain, Schema
from gatekeeper.formats.kinds.grid import is_limit, step_of
from gatekeeper.formats.reading.labels import TRUTH

# The columns that rules name: labels as they are, and the rest as floats, with dates in seconds.
Cells = dict[str, np.ndarray]

_OPERATIONS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
}
DAYS_IN = {"years": 365.25, "months": 365.25 / 12, "days": 1.0}


class InForm(Present):
    """A number of a mixed column is there in the cells of its own form, and in no other."""


def with_forms(rules: Sequence[ClinicalRule], schema: Schema) -> list[ClinicalRule]:
    """Add the rules that make a mixed column's parts one cell. The request makes them public."""
    own = [
        InForm(column=part, given=form_column(column.name), values=(form.label,), public=True)
        for column in schema.mixed
        for form, parts in number_columns(column.name, column.forms).items()
        for part in parts
    ]
    return [*own, *rules]


def violations(frame: pd.DataFrame, schema: Schema, rules: Sequence[ClinicalRule]) -> int:
    """How many rows break at least one rule."""
    if not (rules := with_forms(rules, schema)):
        return 0
    cells = cells_of(frame, schema, rules)
    return int(Checker(schema, rules, cells, {}).any_broken(cells).sum())


def cells_of(frame: pd.DataFrame, schema: Schema, rules: Iterable[ClinicalRule]) -> Cells:
    return {
        name: frame[name].to_numpy(dtype=object, copy=True)
        if schema.column(name).is_categorical
        else as_numbers(frame[name])
        for name in dict.fromkeys(name for rule in rules for name in rule.names)
    }


def usual_parents(labels: np.ndarray, parents: np.ndarray) -> dict[str, str]:
    """For each label, the parent that most of its rows have. Pooled labels have no one parent."""
    pairs = pd.DataFrame({"label": labels, "parent": parents}).dropna()
    counts = pairs[pairs["label"] != POOLED].groupby(["label", "parent"]).size()
    return dict(counts.sort_values(kind="stable").index.tolist())


class Checker:
    def __init__(
        self,
        schema: Schema,
        rules: Sequence[ClinicalRule],
        cells: Cells,
        domains: Mapping[str, Domain],
    ) -> None:
        self.rules = rules
        self.columns = {name: schema.column(name) for name in cells}
        self._last_digits = {
            name: _last_digit(self.columns[name], cells[name], domains)
            for rule in rules
            for name in (rule.names[:1] if isinstance(rule, Derived) else rule.names)
            if isinstance(rule, Derived | Range) and len(rule.names) > 1
        }

    def any_broken(self, cells: Cells) -> np.ndarray:
        broken: np.ndarray = np.logical_or.reduce([self.broken(rule, cells) for rule in self.rules])
        return broken

    def broken(self, rule: ClinicalRule, cells: Cells) -> np.ndarray:
        """Return which rows break the rule. A comparison with a missing value is false."""
        values = cells[rule.names[0]]
        broken: np.ndarray
        match rule:
            case Range():
                low, high = limits(rule, self.columns[rule.column])
                total = self.total(rule, cells)
                broken = (total < low) | (total > high)
            case Order():
                first, second = values, cells[rule.second]
                if any(self.columns[name].type == "date" for name in rule.names):
                    first, second = first // DAY, second // DAY
                broken = first > second
            case Derived():
                # The result may have been rounded either way, as an age in whole years is.
                slack = np.maximum(0.999 * self._last_digits[rule.column], 1e-12 * np.abs(values))
                broken = np.abs(values - self.derive(rule, cells)) > slack + rule.tolerance
                broken &= self.concerned(rule, cells)
            case Age():
                youngest, oldest = self.ages(rule, cells)
                column, whole = self.columns[rule.column], np.floor(values)
                # `90+` is right for any age above, and a coarsened age for any in its step.
                top = np.where(is_limit(values, column), np.inf, whole + (step_of(column) or 1))
                broken = (whole > oldest) | (np.ceil(top) <= youngest)
            case Combination():
                wanted = self.partners(rule, cells)
                held = comparable(values, self.columns[rule.column])
                broken = pd.notna(wanted) & pd.notna(values) & (held != wanted)
            case Absent():
                broken = self.concerned(rule, cells) & pd.notna(values)
            case InForm():
                broken = self.concerned(rule, cells) == pd.isna(values)
            case Present():
                broken = self.concerned(rule, cells) & pd.isna(values)
            case Equal():
                other = cells[rule.to]
                differ = pd.notna(values) & pd.notna(other) & (values != other)
                broken = self.concerned(rule, cells) & differ
            case Nested():
                wanted, held = self.parents(rule, cells), cells[rule.within]
                broken = pd.notna(wanted) & pd.notna(held) & (held != wanted)
        return broken

    def total(self, rule: Range, cells: Cells) -> np.ndarray:
        """Return what the rule bounds."""
        if rule.plus is None:
            return cells[rule.column]
        total: np.ndarray = np.round(cells[rule.column] + self.weight(rule) * cells[rule.plus], 6)
        return total // DAY * DAY if self.columns[rule.column].is_temporal else total

    def weight(self, rule: Range) -> float:
        return rule.times * (DAY if self.columns[rule.column].is_temporal else 1)

    def ages(self, rule: Age, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        """Return the youngest and the oldest age that each row's dates allow, in whole units."""
        born, at = (_days_meant(cells[name], self.columns[name]) for name in (rule.born, rule.at))
        half = DAYS_IN[rule.unit] // 2 * rule.rounded
        return _age(born[1], at[0] + half, rule.unit), _age(born[0], at[1] + half, rule.unit)

    def concerned(self, rule: Conditional | Derived, cells: Cells) -> np.ndarray:
        if rule.given is None:
            return np.full(len(cells[rule.column]), True)
        given = self.columns[rule.given]
        keys = [as_cell(value, given) for value in rule.values if value]
        held = comparable(cells[rule.given], given)
        return np.where(pd.isna(held), "" in rule.values, pd.Series(held).isin(keys))

    def parents(self, rule: Nested, cells: Cells) -> np.ndarray:
        usual = usual_parents(cells[rule.column], cells[rule.within])
        return pd.Series(cells[rule.column], dtype=object).map(usual).to_numpy(object)

    def derive(self, rule: Derived, cells: Cells) -> np.ndarray:
        units = {name: DAY if self.columns[name].is_temporal else 1 for name in rule.names}
        inputs = {short: cells[name] / units[name] for short, name in rule.inputs.items()}
        return evaluate(rule.formula, inputs) * units[rule.column]

    def partners(self, rule: Combination, cells: Cells) -> np.ndarray:
        """What each row should hold in the rule's column, or NaN where the rule is silent."""
        given, column = self.columns[rule.given], self.columns[rule.column]
        pairs = {as_cell(key, given): as_cell(value, column) for key, value in rule.values.items()}
        return pd.Series(comparable(cells[rule.given], given)).map(pairs).to_numpy()


def evaluate(formula: str, inputs: Cells) -> np.ndarray:
    """Return the formula's values: NaN where an input is missing, or after a division by zero."""
    with np.errstate(all="ignore"):
        result = _evaluate(ast.parse(formula, mode="eval").body, inputs)
    return np.where(np.isfinite(result), result, np.nan)


def as_cell(text: str, column: Column) -> str | float:
    """A value in a rule, as `comparable` gives the column's. Raises ValueError if it is none."""
    if column.is_categorical:
        return _yes_or_no(text) if column.type == "boolean" else text
    return pd.Timestamp(text).timestamp() if column.is_temporal else float(text)


def comparable(values: np.ndarray, column: Column) -> np.ndarray:
    """A rule means the same however yes and no are spelled."""
    if column.type != "boolean":
        return values
    codes, labels = pd.factorize(values)
    return np.array([*map(_yes_or_no, labels), None], object)[codes]


def limits(rule: Range, column: Column) -> tuple[float, float]:
    def number(bound: float | date | None, otherwise: float) -> float:
        if isinstance(bound, date):
            return (bound - date(1970, 1, 1)).days * DAY
        return otherwise if bound is None else bound

    rest_of_day = DAY - 1 if column.type == "datetime" else 0
    return number(rule.low, -np.inf), number(rule.high, np.inf) + rest_of_day


def _days_meant(values: np.ndarray, column: Column) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last day that each date, or each year as a number, can stand for."""
    known = np.abs(values) < (1e11 if column.is_temporal else 1e4)
    whole = np.where(known, values, 0).astype(np.int64)
    if column.is_temporal:
        period = (column.period or "day")[0].upper()
        start, length = whole.astype("M8[s]").astype(f"M8[{period}]"), 1
    else:
        start, length = (whole - 1970).astype("M8[Y]"), int(step_of(column) or 1) or 1
    first, after = ((start + n).astype("M8[D]").astype(np.int64) for n in (0, length))
    return np.where(known, first, np.nan), np.where(known, after - 1, np.nan)


def _age(born: np.ndarray, at: np.ndarray, unit: str) -> np.ndarray:
    """Completed days, months or years by the calendar, between days since 1970."""
    if unit == "days":
        return np.subtract(at, born)
    days = [np.nan_to_num(day).astype(np.int64).astype("M8[D]") for day in (born, at)]
    first, last = (day.astype("M8[M]") for day in days)
    months = (last - first).astype(np.int64) - (days[1] - last < days[0] - first)
    return np.where(np.isnan(at - born), np.nan, months // (12 if unit == "years" else 1))


def _yes_or_no(label: str) -> str:
    return str(TRUTH.get(label.casefold(), label.casefold()))


def _last_digit(column: Column, values: np.ndarray, domains: Mapping[str, Domain]) -> float:
    if step := step_of(column):
        return step
    if column.type != "number":
        return DAY if column.type == "date" else 1
    decimals = domains.get(column.name, Domain()).decimals
    if decimals is None:
        present = values[np.isfinite(values) & ~is_limit(values, column)]
        decimals = decimals_of(present, np.arange(len(present)))
    return 0 if decimals is None else 10.0 ** -max(decimals, 0)


def _evaluate(node: ast.expr, inputs: Cells) -> Any:
    match node:
        case ast.Name():
            return inputs[node.id]
        case ast.UnaryOp():
            return -_evaluate(node.operand, inputs)
        case ast.BinOp():
            left, right = _evaluate(node.left, inputs), _evaluate(node.right, inputs)
            return _OPERATIONS[type(node.op)](left, right)
    return float(ast.literal_eval(node))
