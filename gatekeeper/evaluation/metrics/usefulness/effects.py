"""Whether a regression on the file finds what it finds on the real rows.

A categorical target gets a logistic regression (log odds) and a numeric one least squares (in the
target's standard deviations). Both fits treat rows as independent, as a recipient has to. A term
without a finite estimate in both is left out.
"""

from dataclasses import dataclass

import numpy as np

from gatekeeper.analyses.fitting import fit
from gatekeeper.analyses.kinds import glm
from gatekeeper.analyses.protocol import Cases, Z
from gatekeeper.core.usefulness import Effect, Estimate
from gatekeeper.evaluation.metrics.tables import RealTables, tables
from gatekeeper.evaluation.metrics.usefulness.cells import head_count, safe_cells
from gatekeeper.evaluation.metrics.usefulness.shapes import by_relevance
from gatekeeper.evaluation.trial import Trial

MOST_TERMS = 12
MOST_LEVELS = 2  # of one column


@dataclass(frozen=True)
class _Term:
    column: int
    code: int | None = None  # a level, against the column's levels that have no term


def effects(trial: Trial) -> tuple[Effect, ...]:
    split = trial.split
    real, synthetic = tables(trial)
    if split.schema.target is None or real.target not in split.cached(safe_cells):
        return ()
    if not (terms := _terms(trial)):
        return ()
    fits = [_fit(real, rows, terms) for rows in (real.train, synthetic)]
    return tuple(
        Effect(
            column=split.schema.names[term.column],
            level=None if term.code is None else real.labels[term.column][term.code],
            real=first,
            synthetic=second,
            same_sign=first.value * second.value > 0,
            overlap=overlap(first, second),
        )
        for term, first, second in zip(terms, *fits, strict=True)
        if first and second
    )


def overlap(first: Estimate, second: Estimate) -> float:
    """The shared stretch as a share of each interval, averaged (Karr et al. 2006)."""
    shared = max(min(first.upper, second.upper) - max(first.lower, second.lower), 0)
    return (shared / (first.upper - first.lower) + shared / (second.upper - second.lower)) / 2


def _terms(trial: Trial) -> list[_Term]:
    """From the columns most related to the target, skipping what earlier terms already explain."""
    split = trial.split
    real, _ = tables(trial)
    cells = split.cached(safe_cells)
    known = ~np.isnan(real.train[:, real.target])
    rows, patients = real.train[known], split.train_patients[known]
    outcome = _outcome(real, rows)
    everyone = np.ones(len(rows), bool)
    sides = [outcome == 0, outcome == 1] if real.categorical[real.target] else [everyone]

    def whole_cells(flag: np.ndarray) -> bool:
        groups = [side & part for side in sides for part in (flag, ~flag)]
        return min(head_count(patients[group]) for group in groups) >= split.smallest_cell

    terms: list[_Term] = []
    basis = np.ones((len(rows), 1)) / np.sqrt(len(rows))
    for column in by_relevance(trial)[1:]:
        offered = [_Term(column)]
        if real.categorical[column]:
            codes = range(1, min(real.common[column], cells[column].count, MOST_LEVELS + 1))
            offered = [_Term(column, c) for c in codes if whole_cells(rows[:, column] == c)]
        for term in offered:
            values = _values(real, rows, term)
            rest = values - basis @ (basis.T @ values)
            if rest.var() > 0.1 * values.var() > 0:  # a variance inflation factor under 10
                terms.append(term)
                basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
            if len(terms) == MOST_TERMS:
                return terms
    return terms


def _values(real: RealTables, rows: np.ndarray, term: _Term) -> np.ndarray:
    """A level as 0 or 1, or a number in real standard deviations with a gap at the mean."""
    values, known = rows[:, term.column], real.train[:, term.column]
    if term.code is not None:
        return (values == term.code).astype(float)
    spread = np.nanstd(known) or 1
    return np.nan_to_num(np.clip((values - np.nanmean(known)) / spread, -1e3, 1e3))


def _outcome(real: RealTables, rows: np.ndarray) -> np.ndarray:
    """The event is, of two classes, the one that sorts last (1, yes); of more, the commonest."""
    if not real.categorical[real.target]:
        return _values(real, rows, _Term(real.target))
    labels = list(real.labels[real.target])
    event = labels.index(max(labels)) if len(labels) == 2 else 0
    return _values(real, rows, _Term(real.target, event))


def _fit(real: RealTables, rows: np.ndarray, terms: list[_Term]) -> list[Estimate | None]:
    rows = rows[~np.isnan(rows[:, real.target])]
    values = np.column_stack([_values(real, rows, term) for term in terms])
    estimator = glm.logistic if real.categorical[real.target] else glm.linear
    found = fit(estimator, Cases.plain(values, _outcome(real, rows)))
    return [
        Estimate(value=value, lower=value - Z * error, upper=value + Z * error)
        if np.isfinite(error)
        else None
        for value, error in zip(found.values, found.errors, strict=True)
    ]
