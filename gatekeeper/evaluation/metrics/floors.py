"""Evidence for the usefulness rules. Intervals take the patient as the unit."""

from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Literal

import numpy as np

from gatekeeper.core.measurement import Finding
from gatekeeper.evaluation.attempt import finding_or_miss
from gatekeeper.evaluation.intervals import auc_influence
from gatekeeper.evaluation.metrics.agreement import estimates_finding
from gatekeeper.evaluation.metrics.tables import tables
from gatekeeper.evaluation.metrics.task import PredictionTask, prediction_task
from gatekeeper.evaluation.metrics.utility import Predictions, predictions
from gatekeeper.evaluation.trial import NotApplicable, Trial, original
from gatekeeper.evaluation.weighting import against_bounded


def floor_findings(trial: Trial, answering: Trial | None = None) -> tuple[Finding, ...]:
    """Measure each usefulness rule that the request asks for, the estimates on `answering`."""
    schema = trial.split.schema
    is_required = any(analysis.required for analysis in schema.analyses)
    rules = (
        ("lift_kept", _lift_kept, trial, schema.target is not None),
        ("column_shapes", _column_shapes, trial, True),
        ("estimates", estimates_finding, answering or trial, is_required),
    )
    return tuple(
        finding_or_miss(rule, partial(work, on.cached(against_bounded)))
        for rule, work, on, asked in rules
        if asked
    )


@dataclass(frozen=True, eq=False)
class Lifts:
    """How much better than a guess the real and the synthetic rows predict holdout patients."""

    real: float
    synthetic: float
    patients: np.ndarray
    real_errors: np.ndarray  # each of those patients' share of the sampling error
    synthetic_errors: np.ndarray
    measure: Literal["auc", "r2"]
    sampled_rows: int | None = None


def lifts(trial: Trial) -> Lifts:
    split = trial.split
    task = split.cached(prediction_task)
    predicted = trial.cached(predictions)
    real, real_influence = _lift(task, split.cached(original).cached(predictions))
    synthetic, synthetic_influence = _lift(task, predicted)
    return Lifts(
        real=real,
        synthetic=synthetic,
        patients=np.unique(task.patients),
        real_errors=_by_patient(real_influence, task.patients),
        synthetic_errors=_by_patient(synthetic_influence, task.patients),
        measure="r2" if task.classes is None else "auc",
        sampled_rows=predicted.sampled_rows,
    )


def _lift_kept(trial: Trial) -> Finding:
    return lift_finding(lifts(trial), trial.split.alpha)


def lift_finding(found: Lifts, alpha: float) -> Finding:
    """The ratio of the two lifts, with Fieller's (1954) interval.

    The interval holds each share r with (synthetic − r·real)² ≤ z²·Var(synthetic − r·real). It is
    bounded exactly when the real lift is itself beyond noise.
    """
    real, real_errors = found.real, found.real_errors
    synthetic, synthetic_errors = found.synthetic, found.synthetic_errors
    z = NormalDist().inv_cdf(1 - alpha)

    a = real**2 - z**2 * (real_errors @ real_errors)
    if real <= 0 or a <= 0:
        raise NotApplicable(
            "The real data does not predict the target measurably better than guessing, "
            "so there is no lift to keep. Choose another target or add patients."
        )
    b = real * synthetic - z**2 * (real_errors @ synthetic_errors)
    c = synthetic**2 - z**2 * (synthetic_errors @ synthetic_errors)
    reach = np.sqrt(max(b**2 - a * c, 0))
    # Doing worse than a guess keeps nothing. Sorting only settles rounding where the three meet.
    lower, value, upper = np.sort(
        np.maximum([(b - reach) / a, synthetic / real, (b + reach) / a], 0)
    )
    measure, chance = found.measure, 0.5 if found.measure == "auc" else 0
    return Finding(
        rule="lift_kept",
        value=value,
        lower=lower,
        upper=upper,
        patients=len(real_errors),
        sampled_rows=found.sampled_rows,
        parts={f"real_{measure}": chance + real, f"synthetic_{measure}": chance + synthetic},
    )


def _lift(task: PredictionTask, predicted: Predictions) -> tuple[float, np.ndarray]:
    """R², or AUC − 0.5, and each holdout row's share of its sampling error."""
    outcome = task.holdout.outcome
    if not predicted.learned:
        return 0.0, np.zeros(len(outcome))
    if task.classes is None:
        spread, error = (outcome - outcome.mean()) ** 2, (outcome - predicted.holdout) ** 2
        unexplained = error.sum() / spread.sum()
        return 1 - unexplained, (unexplained * spread - error) / spread.sum()
    aucs, influences = zip(
        *(auc_influence(predicted.holdout[:, c], outcome == c) for c in task.judged), strict=True
    )
    return float(np.mean(aucs)) - 0.5, np.mean(influences, axis=0)


def _by_patient(influence: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """Independent errors, whose squares add up to the variance (Obuchowski 1997)."""
    return np.bincount(np.unique(patients, return_inverse=True)[1], weights=influence)


def _column_shapes(trial: Trial) -> Finding:
    """Either distance is the difference in one set's share of the two tables, so the mean over
    columns is a difference of two means over rows, with an ordinary standard error."""
    split = trial.split
    real, synthetic = tables(trial)
    rows, names = len(real.train), split.schema.names
    inside, agreement = np.zeros(rows + len(synthetic)), {}
    for index, name in enumerate(names):
        values = np.concatenate([real.train[:, index], synthetic[:, index]])
        widest = _widest_set(values, rows, real.categorical[index])
        agreement[name] = 1 - (widest[:rows].mean() - widest[rows:].mean())
        inside += widest / len(names)
    errors = _by_patient((inside[:rows] - inside[:rows].mean()) / rows, split.train_patients)
    variance = errors @ errors + inside[rows:].var() / len(synthetic)
    reach = NormalDist().inv_cdf(1 - split.alpha) * np.sqrt(variance)
    value = np.mean(list(agreement.values()))
    lower, value, upper = np.clip([value - reach, value, value + reach], 0, 1)
    return Finding(
        rule="column_shapes",
        value=value,
        lower=lower,
        upper=upper,
        patients=len(errors),
        drivers=tuple(sorted(names, key=agreement.__getitem__)[:3]),
        parts=agreement,
    )


def _widest_set(values: np.ndarray, real_rows: int, categorical: bool) -> np.ndarray:
    """Flag the values of the set whose real share most exceeds its synthetic share.

    Among all sets of labels that excess is the total variation, and among half-lines it is the
    Kolmogorov-Smirnov distance. A missing value is a label of its own, or lies above every number.
    """
    distinct, codes = np.unique(values, return_inverse=True)
    real, synthetic = (
        np.bincount(part, minlength=len(distinct)) / len(part)
        for part in np.split(codes, [real_rows])
    )
    if categorical:
        return (real > synthetic)[codes]
    excess = np.cumsum(real - synthetic)
    cut = np.abs(excess).argmax()
    return codes <= cut if excess[cut] > 0 else codes > cut
