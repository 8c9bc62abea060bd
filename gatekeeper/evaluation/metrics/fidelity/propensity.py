"""Propensity: how well a classifier tells synthetic rows from real ones.

The real side is the holdout. Against the training rows, a copy's twin in another fold would push
the AUC below 0.5.
"""

from collections.abc import Callable

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from gatekeeper.evaluation.intervals import auc
from gatekeeper.evaluation.metrics.learner import fit_and_predict
from gatekeeper.evaluation.metrics.tables import library_seed, pick, sampled, tables
from gatekeeper.evaluation.trial import MetricValue, NotApplicable, Trial

MOST_ROWS = 3000  # on each side
FOLDS = 3
ROUNDS, RATE, DEPTH = 40, 0.2, 4

# Training rows, their labels and unseen rows in; the unseen rows' chance of being synthetic out.
Classifier = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def propensity_xgboost(trial: Trial) -> MetricValue:
    import xgboost

    kinds = ["c" if flag else "q" for flag in tables(trial)[0].categorical]
    settings = {
        "objective": "binary:logistic",
        "eta": RATE,
        "max_depth": DEPTH,
        "nthread": 1,
        "seed": library_seed(trial.split),
    }

    def classify(rows: np.ndarray, labels: np.ndarray, unseen: np.ndarray) -> np.ndarray:
        known = xgboost.DMatrix(rows, labels, feature_types=kinds, nthread=1)
        asked = xgboost.DMatrix(unseen, feature_types=kinds, nthread=1)
        return xgboost.train(settings, known, ROUNDS).predict(asked)

    return detection(trial, classify, MOST_ROWS)


def propensity_autogluon(trial: Trial) -> MetricValue:
    def classify(rows: np.ndarray, labels: np.ndarray, unseen: np.ndarray) -> np.ndarray:
        settings = {
            "num_boost_round": ROUNDS,
            "learning_rate": RATE,
            "num_leaves": 2**DEPTH,
            "min_data_in_leaf": _leaf(rows),
            "seed": library_seed(trial.split),
        }
        return fit_and_predict(
            rows,
            labels,
            unseen,
            categorical=tables(trial)[0].categorical,
            classes=2,
            settings=settings,
            scratch=trial.split.scratch,
        )[:, 1]

    return detection(trial, classify, MOST_ROWS)


def propensity_sklearn(trial: Trial) -> MetricValue:
    def classify(rows: np.ndarray, labels: np.ndarray, unseen: np.ndarray) -> np.ndarray:
        model = HistGradientBoostingClassifier(
            max_iter=ROUNDS,
            learning_rate=RATE,
            max_depth=DEPTH,
            min_samples_leaf=_leaf(rows),
            categorical_features=tables(trial)[0].categorical,
            random_state=library_seed(trial.split),
        )
        return model.fit(rows, labels).predict_proba(unseen)[:, 1]

    return detection(trial, classify, MOST_ROWS)


def detection(trial: Trial, classify: Classifier, most: int) -> MetricValue:
    """The mean AUC over three folds of holdout rows against as many synthetic ones. The score is
    1 at an AUC of 0.5 and 0 at 1. A patient's rows stay in one fold."""
    split = trial.split
    real, synthetic = tables(trial)
    size = min(len(real.holdout), len(synthetic), most)
    held = pick(len(real.holdout), size, split.seed)
    distinct, patients = np.unique(split.holdout_patients[held], return_inverse=True)
    if len(distinct) < 2 * FOLDS:
        raise NotApplicable("There are too few holdout patients or synthetic rows to tell apart.")
    made = pick(len(synthetic), size, split.seed)
    rows = real.for_learner(np.vstack([real.holdout[held], synthetic[made]]))
    labels = np.repeat([0, 1], size)
    random = np.random.default_rng(split.seed)
    folds = np.r_[random.permutation(len(distinct))[patients], random.permutation(size)] % FOLDS
    aucs = [
        auc(classify(rows[~tested], labels[~tested], rows[tested]), labels[tested] == 1).value
        for tested in (folds == fold for fold in range(FOLDS))
    ]
    mean = float(np.mean(aucs))
    cut = sampled(size, len(real.holdout), len(synthetic))
    return MetricValue(mean, min(2 * (1 - mean), 1), sampled_rows=cut)


def _leaf(rows: np.ndarray) -> int:
    return int(np.clip(len(rows) // 10, 2, 20))
