"""A table prepared for the search, and the test that tells a rule from a coincidence."""

import numpy as np
import pandas as pd

from gatekeeper.core.clinical_rules import Derived, Order
from gatekeeper.core.schema import Schema
from gatekeeper.data.clean import DAY, as_numbers
from gatekeeper.data.rules.checking import Checker

SMALLEST_CELL = 11  # that of the strictest shipped policy


class RuleSearch:
    def __init__(self, rows: pd.DataFrame, patients: np.ndarray, schema: Schema) -> None:
        # Shuffled, so that the first few rows are a sample.
        order = np.random.default_rng(0).permutation(len(rows))
        self.rows = rows[schema.names].iloc[order]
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

    def sample(self, size: int) -> np.ndarray:
        """One line for each of `names`, with dates in days."""
        chosen = np.flatnonzero(self.independent)[:size]
        lines = np.array([self.numbers[name][chosen] for name in self.names])
        return lines.reshape(-1, len(chosen)) / np.where(self.temporal, DAY, 1)[:, None]

    def supports(self, rule: Order | Derived) -> bool:
        """No row breaks the rule, and each of its columns matters to that."""
        cells = {name: self.numbers[name] for name in rule.names}
        checker = Checker(self.schema, [rule], cells, {})
        if checker.broken(rule, cells).any():
            return False
        complete = np.isfinite(list(cells.values())).all(axis=0) & self.independent
        cells = {name: values[complete] for name, values in cells.items()}
        return all(
            checker.broken(rule, cells | {name: np.roll(values, 1)}).sum() >= self.needed
            for name, values in cells.items()
        )
