"""An analysis's formula as the numbers of a model, coded alike for real and synthetic rows.

A row with a missing value in any of the columns is left out. formulaic builds the model matrix,
from a formula of generated names: it evaluates what it is given, so it never sees a user's text.
"""

import re
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic import model_matrix

from gatekeeper.analyses.protocol import Cases
from gatekeeper.analyses.values import labels, numbers
from gatekeeper.cohort.cohort import PATIENT
from gatekeeper.core.formula import BASES, Formula, Node, Term

_DEFAULTS: dict[str, dict[str, object]] = {
    "bs": {"extrapolation": "extend"},
    "cr": {"constraints": "center"},
}


@dataclass(frozen=True)
class Levels:
    """A factor's levels, the reference first. Rarer labels share one more level, after them."""

    names: tuple[str, ...]
    pooled: bool

    def codes(self, node: Node, rows: pd.DataFrame) -> np.ndarray:
        """Without a pooled level, a label that the real rows lack joins the reference."""
        codes = pd.Index(self.names).get_indexer(labels(node, rows))
        return np.where(codes < 0, len(self.names) * self.pooled, codes)


@dataclass(frozen=True, eq=False)
class Design:
    formula: Formula
    columns: tuple[str, ...]  # those in which a row needs a value
    event: str | None  # the label that counts as the event; None for a numeric outcome
    levels: dict[Node, Levels]  # of the factors that are no numbers, and of the strata
    spec: Any = None  # formulaic's, which remembers a spline's knots

    def cases(self, rows: pd.DataFrame) -> Cases:
        rows, formula = self.complete(rows), self.formula
        last, zeros = formula.outcomes[-1], np.zeros(len(rows))
        strata = zeros.astype(int)
        for node in formula.strata:
            levels = self.levels[node]
            strata = strata * (len(levels.names) + 1) + levels.codes(node, rows)
        outcome = numbers(last, rows) if self.event is None else labels(last, rows) == self.event
        terms = np.empty((len(rows), len(self.spec.column_names) - 1))
        if len(rows) and terms.shape[1]:
            terms = np.asarray(self.spec.get_model_matrix(self._frame(rows)), float)[:, 1:]
        cases = Cases(
            patients=rows[PATIENT].to_numpy(),
            terms=terms,
            outcome=outcome.astype(float),
            time=numbers(formula.outcomes[0], rows) if len(formula.outcomes) > 1 else zeros,
            offset=sum((numbers(node, rows) for node in formula.offsets), zeros),
            strata=strata,
        )
        return cases.only(np.isfinite(cases.outcome + cases.time + cases.offset))

    def complete(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the rows in which every column and every term has a value."""
        rows = rows[[*self.columns, PATIENT]].dropna()
        known = [numbers(node, rows) for node in self.formula.factors if node not in self.levels]
        return rows[np.isfinite(sum(known, np.zeros(len(rows))))]

    def coded_on(self, rows: pd.DataFrame) -> "Design":
        """Return the design with the knots, centres and scales that these rows give it."""
        terms = (":".join(map(self._generated, term)) for term in self.formula.terms)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a library's warning can quote a patient's value
            matrix = model_matrix(
                " + ".join(["1", *terms]),
                self._frame(self.complete(rows)),
                context={},
                output="numpy",
                na_action="ignore",
            )
        return replace(self, spec=matrix.model_spec)

    @property
    def has_bases(self) -> bool:
        """Whether the meaning of a coefficient depends on the rows that the design was coded on."""
        return any(node.op in BASES for node in self.formula.factors)

    def coefficients(self) -> list[tuple[Term, dict[Node, int]]]:
        """Return each coefficient's term, and which level or basis function of a factor it is."""
        terms, found = {frozenset(term): term for term in self.formula.terms}, []
        for name in self.spec.column_names[1:]:
            parts = {
                self.formula.factors[int(re.findall(r"x(\d+)", part)[0])]: re.findall(
                    r"\[(?:T\.)?(\d+)\]$", part
                )
                for part in name.split(":")
            }
            term = terms.get(frozenset(parts), tuple(parts))
            found.append((term, {node: int(part[0]) for node, part in parts.items() if part}))
        return found

    def _generated(self, node: Node) -> str:
        name = f"x{self.formula.factors.index(node)}"
        if node.op not in BASES:
            return name
        options = _DEFAULTS.get(node.op, {}) | {
            key: int(value) if key in ("df", "degree") and isinstance(value, float) else value
            for key, value in node.options
        }
        return f"{node.op}({', '.join([name, *(f'{k}={v!r}' for k, v in options.items())])})"

    def _frame(self, rows: pd.DataFrame) -> pd.DataFrame:
        def values(node: Node) -> np.ndarray | pd.Categorical:
            if (levels := self.levels.get(node)) is None:
                return numbers(node, rows)
            count = len(levels.names) + levels.pooled
            return pd.Categorical.from_codes(levels.codes(node, rows), range(count))

        factors = enumerate(self.formula.factors)
        return pd.DataFrame({f"x{i}": values(node) for i, node in factors}, range(len(rows)))
