"""The tracing attacker, who knows which real figures a file's rows were chosen to meet.

Each member moves those figures a little their own way (Homer et al. 2008). A patient's score is
(their figures − the population's)ᵀ Σ⁻¹ (the file's − the population's). With k exact figures about
n members, its AUC is about Φ(√(k / 2n)).
"""

import numpy as np

from gatekeeper.analyses.figures import Aims, aimed_at
from gatekeeper.cohort.cohort import Cohort
from gatekeeper.evaluation.trial import Trial

_RIDGE = 0.05  # figures are met only nearly, so the faintest directions among them are noise
_CELLS_AT_ONCE = 5e7


def tracing_scores(trial: Trial, attacked: np.ndarray) -> np.ndarray | None:
    """Return two scores for each of these patients, or None if the file aimed at nothing.

    The first is by the real aims. The second adds the figures that were held to the model's values,
    which show what the model took from its members without the luck of the draw.

    The population's figures come from the half of the cohort that lacks the patient. That half lies
    as far from the members as the population does, so the attack is as strong as that of someone
    who knows the population exactly. The whole cohort would overstate it, and the holdout would
    understate it.
    """
    split = trial.split
    aims = aimed_at(split.members, split.smallest_cell, trial.figures).with_own
    if not aims.count and not aims.declared:
        return None
    own = aims.by_patient(split.cohort.of(attacked))
    if not own.shape[1]:
        return None
    half = np.random.default_rng(0).permutation(len(split.held_out)) % 2
    file = _mean(aims, trial.synthetic, np.arange(trial.synthetic.patient_count))
    own -= (centre := own.mean(axis=0))
    own /= (spread := own.std(axis=0) + 1e-9)
    covariance = own.T @ own / len(own) + _RIDGE * np.eye(own.shape[1])
    scores, real = np.zeros((2, len(own))), slice(aims.estimates + trial.figures)
    for side in (0, 1):
        inside = half[attacked] == side
        if len(attacked) == len(half):
            population = centre + spread * own[~inside].mean(axis=0)
        else:
            population = _mean(aims, split.cohort, np.flatnonzero(half != side))
        shown = (file - population) / spread
        for row, used in zip(scores, (real, slice(None)), strict=True):
            found = own[inside, used] @ np.linalg.solve(covariance[used, used], shown[used])
            row[inside] = found - found.mean()
    return scores


def _mean(aims: Aims, cohort: Cohort, patients: np.ndarray) -> np.ndarray:
    parts = np.array_split(patients, 1 + int(len(patients) * aims.count / _CELLS_AT_ONCE))
    sums = [aims.by_patient(cohort.of(part)).sum(axis=0, dtype=float) for part in parts]
    return np.sum(sums, axis=0) / len(patients)
