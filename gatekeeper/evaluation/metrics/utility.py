"""Utility: how well a model trained on the candidate predicts real holdout patients."""

from dataclasses import dataclass

import numpy as np

from gatekeeper.evaluation.metrics.learner import fit_and_predict, varies
from gatekeeper.evaluation.metrics.tables import library_seed, pick, sampled, tables
from gatekeeper.evaluation.metrics.task import (
    examples,
    guess,
    over_all_classes,
    prediction_task,
    task_scores,
)
from gatekeeper.evaluation.trial import MetricValue, Trial

MOST_ROWS = 50_000
MOST_ROW_CLASSES = 250_000  # a tree is grown for each class, so many classes get fewer rows


@dataclass(frozen=True)
class Predictions:
    holdout: np.ndarray
    learned: bool = True  # False where the candidate's target, or all else, never varies
    sampled_rows: int | None = None


def macro_f1(trial: Trial) -> MetricValue:
    task = trial.split.cached(prediction_task)
    predicted = trial.cached(predictions)
    scores = task_scores(task, task.holdout.outcome, trial.cached(decisions))
    value = scores["r2" if task.classes is None else "macro_f1"]
    return MetricValue(value, max(value, 0), scores, predicted.sampled_rows)


def predictions(trial: Trial) -> Predictions:
    """One fit serves this metric, the floor on predictive lift and the report."""
    split = trial.split
    task = split.cached(prediction_task)
    known = examples(*tables(trial))
    most = min(MOST_ROWS, MOST_ROW_CLASSES // (task.classes or 1))
    chosen = pick(len(known.outcome), most, split.seed)
    seen, labels = np.unique(known.outcome[chosen], return_inverse=True)
    if len(seen) < 2 or not varies(known.features[chosen]):
        return Predictions(guess(task, known.outcome[chosen]), learned=False)
    predicted = fit_and_predict(
        known.features[chosen],
        known.outcome[chosen] if task.classes is None else labels,
        task.holdout.features,
        categorical=task.categorical,
        classes=None if task.classes is None else len(seen),
        settings=_settings(len(chosen), library_seed(split)),
        scratch=split.scratch,
    )
    if task.classes is not None:
        predicted = over_all_classes(task, seen, predicted)
    return Predictions(predicted, sampled_rows=sampled(most, len(known.outcome)))


def decisions(trial: Trial) -> np.ndarray:
    """The predictions, with a binary threshold moved so that as many are called positive as the
    model expects.

    At a threshold of one half, the F1 of a rare outcome mostly rewards overconfidence. The order of
    the patients, and so the AUC, stays as it is.
    """
    task, predicted = trial.split.cached(prediction_task), trial.cached(predictions)
    chances = predicted.holdout
    if task.classes is None or not predicted.learned:
        return chances
    seen = np.flatnonzero(chances.any(axis=0))
    if len(seen) != 2:
        return chances
    second = chances[:, seen[1]]
    threshold = np.clip(np.quantile(second, 1 - second.mean()), 1e-9, 1 - 1e-9)
    weighted = chances.copy()
    weighted[:, seen] /= [1 - threshold, threshold]
    return weighted / weighted.sum(axis=1, keepdims=True)


def _settings(rows: int, seed: int) -> dict[str, float]:
    """Smaller trees and steps on smaller tables, where a fit's own noise would blur the floor."""
    return {
        "num_boost_round": 100,
        "learning_rate": 0.1 if rows > 10_000 else 0.06,
        "num_leaves": int(np.clip(rows // 400, 6, 31)),
        "min_data_in_leaf": int(np.clip(rows // 20, 2, 20)),
        "min_data_per_group": int(np.clip(rows // 50, 5, 100)),
        "feature_fraction_bynode": 0.5,
        "max_cat_threshold": 8,
        "lambda_l2": 1,
        "seed": seed,
    }
