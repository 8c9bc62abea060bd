"""A table prepared for the search, and the test that tells a rule from a coincidence."""

from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import DAY, as_numbers
from gatekeeper.cohort.rules.checking import Checker
from gatekeeper.core.clinical_rules import Age, Derived, Order, Range
from gatekeeper.core.schema import Schema

SMALLEST_CELL = 11  # that of the strictest shipped policy
# Slips in the records break a true rule in a few rows, and in far fewer than chance would.
MOST_EXCEPTIONS = 0.02
MOST_OF_CHANCE = 0.05

Rule = TypeVar("Rule", Order, Derived, Age, Range)


class RuleSearch:
    def __init__(self, rows: pd.DataFrame, patients: np.ndarray, schema: Schema) -> None:
        # Shuffled, so that the first few rows are a sample.
        order = np.random.default_rng(0).permutation(len(rows))
        self.rows = rows[schema.names].iloc[order].copy()
        self.patients = pd.factorize(np.asarray(patients))[0][order]
        self.schema = schema
        # One row for each patient: a hundred visits of one patient are one observation.
        self.independent = ~pd.Series(self.patients).duplicated().to_numpy()
        # If chance would break a rule m times, it holds by luck with probability e^-m. With this
        # m, about one table in a thousand has such a rule among all its pairs of columns.
        self.needed = max(SMALLEST_CELL, 7 + 2 * np.log(len(schema.columns)))
        self.numbers = {
            column.name: as_numbers(self.rows[column.name])
            for column in schema.columns
            if not column.is_categorical and self.rows[column.name].nunique() > 2
        }
        self.names = list(self.numbers)
        self.temporal = np.array([schema.column(name).is_temporal for name in self.names], bool)

    def among(self, rows: np.ndarray) -> "RuleSearch":
        """Return the search of some rows, for their numbers and dates alone."""
        columns = tuple(self.schema.column(name) for name in self.names)
        return RuleSearch(self.rows.iloc[rows], self.patients[rows], Schema(columns=columns))

    def sample(self, size: int) -> np.ndarray:
        """One line for each of `names`, with dates in days."""
        chosen = np.flatnonzero(self.independent)[:size]
        lines = np.array([self.numbers[name][chosen] for name in self.names])
        return lines.reshape(-1, len(chosen)) / np.where(self.temporal, DAY, 1)[:, None]

    @cached_property
    def coded(self) -> tuple[np.ndarray, list[pd.Index]]:
        """One line of codes for each column, with -1 for missing; and the values that they name."""
        found = [pd.factorize(self.rows[name], sort=True) for name in self.schema.names]
        return np.array([codes for codes, _ in found], np.int32), [labels for _, labels in found]

    def supported(self, rule: Rule) -> Rule | None:
        """The rule, if hardly a row breaks it and each of its columns matters to that."""
        cells = {name: self.numbers[name] for name in rule.names}
        checker = Checker(self.schema, [rule], cells, {})
        broken = checker.broken(rule, cells)
        complete = np.isfinite(list(cells.values())).all(axis=0)
        if (exceptions := broken.sum() / max(complete.sum(), 1)) > MOST_EXCEPTIONS:
            return None
        cells = {name: values[complete & self.independent] for name, values in cells.items()}
        for name, values in cells.items():
            by_chance = checker.broken(rule, cells | {name: np.roll(values, 1)})
            if by_chance.sum() < self.needed or exceptions > MOST_OF_CHANCE * by_chance.mean():
                return None
        return rule.model_copy(update={"nearly": bool(exceptions)})


def text_of(value: object) -> str:
    """A column's value, as a rule names it."""
    return value if isinstance(value, str) else str(value).removesuffix(".0")
