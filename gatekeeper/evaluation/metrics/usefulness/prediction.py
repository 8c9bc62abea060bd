"""The report's task figures, from the very predictions that the gate judged, and detection."""

import re
from itertools import pairwise

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from gatekeeper.core.schema import Column
from gatekeeper.core.usefulness import Subgroup, TaskScore
from gatekeeper.evaluation.metrics.fidelity.propensity import detection
from gatekeeper.evaluation.metrics.tables import library_seed, present, real_tables, tables
from gatekeeper.evaluation.metrics.task import prediction_task, task_scores
from gatekeeper.evaluation.metrics.usefulness.cells import ShownCells, head_count, safe_cells
from gatekeeper.evaluation.metrics.utility import decisions
from gatekeeper.evaluation.trial import NotApplicable, Split, Trial, original

DETECTION_ROWS = 20_000
FEW_VALUES = 6
SMALLEST_SUBGROUP = 30  # holdout patients; a score on fewer is noise
SEX_OR_AGE = re.compile(r"(?<![a-z])(sex|gender|geschlecht|age|alter)(?![a-z])", re.IGNORECASE)


def task(trial: Trial) -> tuple[TaskScore, ...]:
    try:
        outcome = trial.split.cached(prediction_task).holdout.outcome
    except NotApplicable:
        return ()
    return _scores(trial, np.ones(len(outcome), bool))


def detection_auc(trial: Trial) -> float | None:
    def classify(rows: np.ndarray, labels: np.ndarray, unseen: np.ndarray) -> np.ndarray:
        model = HistGradientBoostingClassifier(
            categorical_features=tables(trial)[0].categorical,
            random_state=library_seed(trial.split),
        )
        return model.fit(rows, labels).predict_proba(unseen)[:, 1]

    try:
        return detection(trial, classify, DETECTION_ROWS).value
    except NotApplicable:
        return None


def subgroups(trial: Trial) -> tuple[Subgroup, ...]:
    split = trial.split
    try:
        problem = split.cached(prediction_task)
    except NotApplicable:
        return ()
    real, cells = split.cached(real_tables), split.cached(safe_cells)
    found = []
    for index in _grouping_columns(split):
        groups, labels = _bands(cells[index], real.train[:, index])
        members = groups.of(real.holdout[problem.holdout.positions, index])
        shown = [cell for cell in range(1, groups.count + 1) if _enough(split, members == cell)]
        # The patients left out could be counted by subtraction: leave out none, or a whole cell.
        others = head_count(split.holdout_patients) - head_count(
            problem.patients[np.isin(members, shown)]
        )
        if shown and 0 < others < split.smallest_cell:
            shown.remove(min(shown, key=np.bincount(members).__getitem__))
        found += [
            Subgroup(
                column=split.schema.names[index],
                label=labels[cell - 1],
                patients=head_count(problem.patients[members == cell]),
                scores=_scores(trial, members == cell),
            )
            for cell in shown
        ]
    return tuple(found)


def _grouping_columns(split: Split) -> list[int]:
    """Sex and age among the quasi-identifiers, or else the first two with few values."""
    schema, cells = split.schema, split.cached(safe_cells)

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


def _enough(split: Split, inside: np.ndarray) -> bool:
    """Whether a subgroup is large enough to score, with a whole cell of two outcomes."""
    problem, smallest = split.cached(prediction_task), split.smallest_cell
    outcome, patients = problem.holdout.outcome[inside], problem.patients[inside]
    if head_count(patients) < max(smallest, SMALLEST_SUBGROUP):
        return False
    if problem.classes is None:
        return bool(np.ptp(outcome))
    return sum(head_count(patients[outcome == c]) >= smallest for c in problem.judged) >= 2


def _scores(trial: Trial, inside: np.ndarray) -> tuple[TaskScore, ...]:
    problem = trial.split.cached(prediction_task)
    real, synthetic = (
        task_scores(problem, problem.holdout.outcome[inside], side.cached(decisions)[inside])
        for side in (trial.split.cached(original), trial)
    )
    return tuple(TaskScore(measure=m, real=real[m], synthetic=synthetic[m]) for m in real)
