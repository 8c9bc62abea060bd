"""Privacy gain, 1 − (TPR − FPR), against ART's shadow-model attack (Shokri et al. 2017).

The victim is a random forest trained on the candidate. Shadow forests, trained on parts of the
candidate, teach an attacker how a forest answers for rows that it has seen. The attacker then
tries to tell training patients from holdout patients by the victim's answers.
"""

from typing import Self

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from gatekeeper.evaluation.metrics.tables import library_seed, pick, sampled, tables
from gatekeeper.evaluation.trial import MetricValue, NotApplicable, Trial

TREES = 10
VICTIM_ROWS = 50_000
SHADOW_ROWS = 2000
ATTACKED_ROWS = 10_000  # on each side
BINS, LEVELS = 4, 10  # of the target


class _Forest(RandomForestClassifier):
    """ART needs each shadow model to know every class, even one that misses its half of the rows.
    A weightless row for each class sees to that."""

    def __init__(self, classes: int, random_state: int) -> None:
        super().__init__(TREES, random_state=random_state)
        self.classes = classes

    def fit(self, rows: np.ndarray, labels: np.ndarray) -> Self:
        weights = np.r_[np.ones(len(rows)), np.zeros(self.classes)]
        rows = np.vstack([rows, np.repeat(rows[:1], self.classes, axis=0)])
        return super().fit(rows, np.r_[labels, np.arange(self.classes)], sample_weight=weights)


def privacy_gain(trial: Trial) -> MetricValue:
    from art.attacks.inference.membership_inference import MembershipInferenceBlackBox, ShadowModels
    from art.estimators.classification.scikitlearn import ScikitlearnClassifier

    real, synthetic = tables(trial)
    seed = library_seed(trial.split)
    if min(len(synthetic), len(real.holdout)) < 10 or synthetic.shape[1] < 2:
        raise NotApplicable("There are too few rows or columns to train shadow models.")

    def examples(rows: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
        rows = rows[pick(len(rows), most, seed)]
        features = np.delete(np.nan_to_num(real.scaled(rows), nan=-1), real.target, axis=1)
        labels = real.quantile_levels(rows, real.target, BINS, LEVELS)
        return features.astype(np.float32), np.eye(LEVELS + 2, dtype=np.float32)[labels]

    victim = ScikitlearnClassifier(_Forest(LEVELS + 2, seed))
    victim.fit(*examples(synthetic, VICTIM_ROWS))
    count = max(10, len(real.train) // 2000)
    shadows = ShadowModels(victim, num_shadow_models=count, random_state=seed)
    seen, unseen = shadows.generate_shadow_dataset(*examples(synthetic, SHADOW_ROWS))

    attack = MembershipInferenceBlackBox(victim, attack_model_type="dt")
    attack.attack_model.set_params(max_depth=8, min_samples_leaf=20, random_state=seed)
    attack.fit(*seen[:2], *unseen[:2], pred=seen[2], test_pred=unseen[2])
    true_rate, false_rate = (
        float(attack.infer(*examples(rows, ATTACKED_ROWS)).mean())
        for rows in (real.train, real.holdout)
    )
    gain = 1 - (true_rate - false_rate)
    details = {"tpr": true_rate, "fpr": false_rate, "shadow_models": count}
    cut = sampled(SHADOW_ROWS, len(synthetic)) or sampled(ATTACKED_ROWS, len(real.train))
    return MetricValue(gain, min(gain, 1), details, cut)
