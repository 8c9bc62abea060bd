"""The report's task figures, from the very predictions that the gate judged, and detection."""

import re
from itertools import pairwise

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from gatekeeper.core.schema import Column
from gatekeeper.core.usefulness import Subgroup, TaskScore
from gatekeeper.measuring.comparison import Comparison, NotApplicable, RealData, original
from gatekeeper.metrics.fidelity.propensity import detection
from gatekeeper.metrics.tables import library_seed, present, real_tables, tables
from gatekeeper.metrics.task import prediction_task, task_scores
from gatekeeper.metrics.usefulness.cells import ShownCells, head_count, safe_cells
from gatekeeper.metrics.utility import decisions

DETECTION_ROWS = 20_000
FEW_VALUES = 6
SMALLEST_SUBGROUP = 30  # holdout patients; a score on fewer is noise
SEX_OR_AGE = re.compile(r"(?<![a-z])(sex|gender|geschlecht|age|alter)(?![a-z])", re.IGNORECASE)


def task(comparison: Comparison) -> tuple[TaskScore, ...]:
    try:
        outcome = comparison.real_data.cached(prediction_task).holdout.outcome
    except NotApplicable:
        return ()
    return _scores(comparison, np.ones(len(outcome), bool))


def detection_auc(comparison: Comparison) -> float | None:
    def classify(rows: np.ndarray, labels: np.ndarray, unseen: np.ndarray) -> np.ndarray:
        model = HistGradientBoostingClassifier(
            categorical_features=tables(comparison)[0].categorical,
            random_state=library_seed(comparison.real_data),
        )
        return model.fit(rows, labels).predict_proba(unseen)[:, 1]

    try:
        return detection(comparison, classify, DETECTION_ROWS).value
    except NotApplicable:
        return None


def subgroups(comparison: Comparison) -> tuple[Subgroup, ...]:
    real_data = comparison.real_data
    try:
        problem = real_data.cached(prediction_task)
    except NotApplicable:
        return ()
    real, cells = real_data.cached(real_tables), real_data.cached(safe_cells)
    found = []
    for index in _grouping_columns(real_data):
        groups, labels = _bands(cells[index], real.train[:, index])
        members = groups.of(real.holdout[problem.holdout.positions, index])
        shown = [cell for cell in range(1, groups.count + 1) if _enough(real_data, members == cell)]
        # The patients left out could be counted by subtraction: leave out none, or a whole cell.
        others = head_count(real_data.holdout_patients) - head_count(
            problem.patients[np.isin(members, shown)]
        )
        if shown and 0 < others < real_data.smallest_cell:
            shown.remove(min(shown, key=np.bincount(members).__getitem__))
        found += [
            Subgroup(
                column=real_data.schema.names[index],
                label=labels[cell - 1],
                patients=head_count(problem.patients[members == cell]),
                scores=_scores(comparison, members == cell),
            )
            for cell in shown
        ]
    return tuple(found)


def _grouping_columns(real_data: RealData) -> list[int]:
    """Sex and age among the quasi-identifiers, or else the first two with few values."""
    schema, cells = real_data.schema, real_data.cached(safe_cells)

    def suits(column: Column) -> bool:
        return column.role == "quasi" and column.name != schema.target and not column.is_temporal

    quasi = [index for index in cells if suits(schema.columns[index])]
    named = [index for index in quasi if SEX_OR_AGE.search(schema.names[index])]
    return (named or [index for index in quasi if cells[index].count <= FEW_VALUES])[:2]


def _bands(cells: ShownCells, values: np.ndarray) -> tuple[ShownCells, tuple[str, ...]]:
    """A category as it is, and likewise a number with few cells, which may be a code. Any other
    number in up to three bands, at the safe edges nearest its thirds."""
    if cells.labels or not cells.edges:
        return cells, cells.labels or ("recorded",)
    distinct, edges = np.unique(present(values)), np.array(cells.edges)
    if len(distinct) > FEW_VALUES:
        thirds = np.nanquantile(values, [1 / 3, 2 / 3])
        edges = np.unique(edges[np.abs(edges[:, None] - thirds).argmin(axis=0)])
    bands = ShownCells(edges=tuple(edges))
    # Whole numbers start at a whole one.
    starts = [f"{start:.12g}" for start in (edges if (distinct % 1).any() else np.ceil(edges))]
    ranges = [f"< {starts[0]}", *(f"{a} – < {b}" for a, b in pairwise(starts)), f"≥ {starts[-1]}"]
    inside = [distinct[bands.of(distinct) == band] for band in range(1, bands.count + 1)]
    return bands, tuple(
        f"{held[0]:.12g}" if len(held) == 1 else label
        for held, label in zip(inside, ranges, strict=True)
    )


def _enough(real_data: RealData, inside: np.ndarray) -> bool:
    """Whether a subgroup is large enough to score, with a whole cell of two outcomes."""
    problem, smallest = real_data.cached(prediction_task), real_data.smallest_cell
    outcome, patients = problem.holdout.outcome[inside], problem.patients[inside]
    if head_count(patients) < max(smallest, SMALLEST_SUBGROUP):
        return False
    if problem.classes is None:
        return bool(np.ptp(outcome))
    return sum(head_count(patients[outcome == c]) >= smallest for c in problem.judged) >= 2


def _scores(comparison: Comparison, inside: np.ndarray) -> tuple[TaskScore, ...]:
    problem = comparison.real_data.cached(prediction_task)
    real, synthetic = (
        task_scores(problem, problem.holdout.outcome[inside], side.cached(decisions)[inside])
        for side in (comparison.real_data.cached(original), comparison)
    )
    return tuple(TaskScore(measure=m, real=real[m], synthetic=synthetic[m]) for m in real)
