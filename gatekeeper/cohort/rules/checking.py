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
from gatekeeper.core.schema import Column, Domain, Schema
from gatekeeper.formats.kinds.grid import is_code, is_limit, step_of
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


def violations(frame: pd.DataFrame, schema: Schema, rules: Sequence[ClinicalRule]) -> int:
    """How many rows break at least one rule."""
    if not rules:
        return 0
    cells = cells_of(frame, schema, rules)
    return int(Checker(schema, rules, cells, {}).any_broken(cells).sum())


def cells_of(frame: pd.DataFrame, schema: Schema, rules: Iterable[ClinicalRule]) -> Cells:
    return {
        name: frame[name].to_numpy(dtype=object, copy=True)
        if schema.column(name).is_categorical
        else sizes(frame[name], schema.column(name))
        for name in dict.fromkeys(name for rule in rules for name in rule.names)
    }


def sizes(values: pd.Series, column: Column) -> np.ndarray:
    """A code such as 999 is no size, so to a rule it is a gap."""
    numbers = as_numbers(values)
    return np.where(is_code(numbers, column), np.nan, numbers)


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
            rule.column: _last_digit(self.columns[rule.column], cells[rule.column], domains)
            for rule in rules
            if isinstance(rule, Derived)
        }

    def any_broken(self, cells: Cells) -> np.ndarray:
        broken: np.ndarray = np.logical_or.reduce([self.broken(rule, cells) for rule in self.rules])
        return broken

    def broken(self, rule: ClinicalRule, cells: Cells) -> np.ndarray:
        """A comparison with NaN is false, which is why a gap breaks only `present`."""
        values = cells[rule.names[0]]
        broken: np.ndarray
        match rule:
            case Range():
                low, high = limits(rule, self.columns[rule.column])
                broken = (values < low) | (values > high)
            case Order():
                first, second = values, cells[rule.second]
                if any(self.columns[name].type == "date" for name in rule.names):
                    first, second = first // DAY, second // DAY
                broken = first > second
            case Derived():
                # The result may have been rounded either way, as an age in whole years is.
                slack = np.maximum(0.999 * self._last_digits[rule.column], 1e-12 * np.abs(values))
                broken = np.abs(values - self.derive(rule, cells)) > slack + rule.tolerance
            case Combination():
                wanted = self.partners(rule, cells)
                held = comparable(values, self.columns[rule.column])
                broken = pd.notna(wanted) & pd.notna(values) & (held != wanted)
            case Absent():
                broken = self.concerned(rule, cells) & pd.notna(values)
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

    def concerned(self, rule: Conditional, cells: Cells) -> np.ndarray:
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
    """NaN where an input is a gap or there is no result, as after a division by zero."""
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
    return pd.Series(values, dtype=object).map(_yes_or_no, na_action="ignore").to_numpy(object)


def limits(rule: Range, column: Column) -> tuple[float, float]:
    def number(bound: float | date | None, otherwise: float) -> float:
        if isinstance(bound, date):
            return (bound - date(1970, 1, 1)).days * DAY
        return otherwise if bound is None else bound

    rest_of_day = DAY - 1 if column.type == "datetime" else 0
    return number(rule.low, -np.inf), number(rule.high, np.inf) + rest_of_day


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
