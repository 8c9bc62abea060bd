"""The prediction task: train on one table, and test on the real holdout patients."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import f1_score, r2_score

from gatekeeper.evaluation.intervals import auc
from gatekeeper.evaluation.metrics.tables import RealTables, real_tables
from gatekeeper.evaluation.trial import NotApplicable, Split

MOST_CLASSES = 30  # the rarer ones are predicted as one class


@dataclass(frozen=True)
class Examples:
    """The rows whose target is known."""

    features: np.ndarray
    outcome: np.ndarray
    positions: np.ndarray  # in the table that they came from


@dataclass(frozen=True)
class PredictionTask:
    holdout: Examples
    patients: np.ndarray
    categorical: np.ndarray  # one flag a feature
    classes: int | None  # None for a numeric target
    judged: np.ndarray  # the classes that the AUC is averaged over


def examples(real: RealTables, rows: np.ndarray) -> Examples:
    positions = np.flatnonzero(~np.isnan(rows[:, real.target]))
    matrix = real.for_learner(rows[positions])
    outcome = matrix[:, real.target]
    if real.categorical[real.target]:
        outcome = np.minimum(outcome, MOST_CLASSES).astype(int)
    return Examples(np.delete(matrix, real.target, axis=1), outcome, positions)


def prediction_task(split: Split) -> PredictionTask:
    if split.schema.target is None:
        raise NotApplicable("The request names no target to predict.")
    real = split.cached(real_tables)
    holdout = examples(real, real.holdout)
    if len(np.unique(holdout.outcome)) < 2:
        raise NotApplicable("The target does not vary among the holdout patients.")
    if not holdout.features.shape[1]:
        raise NotApplicable("There is no column to predict the target from.")
    classes, judged = None, np.array([], dtype=int)
    if real.categorical[real.target]:
        classes = min(len(real.labels[real.target]), MOST_CLASSES) + 1
        # No file may hold a rare class, so none can be asked to predict one.
        judged = np.unique(holdout.outcome)
        common = judged[judged < real.common[real.target]]
        judged = common if len(common) else judged
    return PredictionTask(
        holdout=holdout,
        patients=split.holdout_patients[holdout.positions],
        categorical=np.delete(real.categorical, real.target),
        classes=classes,
        judged=judged,
    )


def guess(task: PredictionTask, outcome: np.ndarray) -> np.ndarray:
    """What is predicted from a table that teaches nothing: the same for every patient."""
    rows = len(task.holdout.outcome)
    if task.classes is None:
        return np.full(rows, outcome[0] if len(outcome) else 0.0)
    return np.tile(np.eye(task.classes)[outcome[0] if len(outcome) else 0], (rows, 1))


def over_all_classes(
    task: PredictionTask, seen: np.ndarray, probabilities: np.ndarray
) -> np.ndarray:
    """Give the classes that a model never saw a probability of zero."""
    assert task.classes is not None
    widened = np.zeros((len(probabilities), task.classes))
    widened[:, seen] = probabilities
    return widened


def task_scores(
    task: PredictionTask, outcome: np.ndarray, predicted: np.ndarray
) -> dict[str, float]:
    """R², or the macro one-against-rest AUC and macro F1. The outcome must vary."""
    if task.classes is None:
        return {"r2": float(r2_score(outcome, predicted))}
    held = np.unique(outcome)
    aucs = [auc(predicted[:, c], outcome == c).value for c in np.intersect1d(task.judged, held)]
    f1 = f1_score(outcome, predicted.argmax(axis=1), labels=held, average="macro", zero_division=0)
    return {"auc": float(np.mean(aucs)), "macro_f1": float(f1)}
