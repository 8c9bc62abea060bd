"""Can an attacker who holds a patient's record tell whether it was in the training data?

Each attack's reference population is all the real rows but the target's own. Scores therefore
treat members and non-members alike, and need no third set of patients.
"""

import numpy as np

from gatekeeper.core.measurement import Finding
from gatekeeper.evaluation.attacks import attack_targets, matching
from gatekeeper.evaluation.attacks.likeness import gower
from gatekeeper.evaluation.attacks.search import NOBODY, Neighbours, nearest
from gatekeeper.evaluation.attacks.views import View
from gatekeeper.evaluation.encoding import EncodedCohort
from gatekeeper.evaluation.intervals import Statistic, auc, placements, worst_of

_NEIGHBOURS = 20
_LOCAL = 10
_CLASSIFIER_ROWS = 10_000  # of each kind


def membership(view: View, alpha: float, *, thorough: bool) -> Finding:
    """The AUC of the best attack. Unless `thorough`, only rarity-weighted matching is tried."""
    cohort = view.cohort
    panel = matching.attacked(cohort)
    estimates = {"rarity": auc(rarity_scores(view, panel), panel.member)}
    if thorough:
        member = cohort.cached(attack_targets.targets).member
        estimates |= {name: auc(scores, member) for name, scores in view.cached(attacks).items()}
    # A file that keeps away from its training rows gives them away too, to a reversed attack.
    reversed_ = [Statistic(1 - e.value, e.error) for e in estimates.values()] if thorough else []
    interval = worst_of(list(estimates.values()), alpha, no_risk=0.5, supporting=reversed_)
    inside = np.repeat(panel.member, panel.counts)
    sample = cohort.cached(attack_targets.targets) if thorough else panel
    return Finding(
        rule="membership",
        **vars(interval),
        patients=len(sample.member),
        sampled_rows=sampled_rows(cohort, sample),
        drivers=matching.drivers(view, panel.rows[inside], panel.rows[~inside]),
        parts={name: estimate.value for name, estimate in estimates.items()},
    )


def sampled_rows(cohort: EncodedCohort, panel: attack_targets.Targets) -> int | None:
    return len(panel.rows) if len(panel.member) < len(cohort.member) else None


def rarity_scores(view: View, panel: attack_targets.Targets) -> np.ndarray:
    return panel.worst(view.cached(matching.matches).margin[panel.rows])


def attacks(view: View) -> dict[str, np.ndarray]:
    """The other attacks' scores for each target patient, and the mean rank over all attacks."""
    cohort = view.cohort
    panel = cohort.cached(attack_targets.targets)
    real, synthetic = cohort.cached(_real_neighbours), view.cached(synthetic_neighbours)
    bandwidth = _bandwidth(real)
    by_row = {
        "calibrated_distance": synthetic.scores[:, 0] - real.scores[:, 0],
        # DOMIAS (van Breugel et al. 2023): p_synthetic(x) / p_real(x), by kernel estimates.
        "density_ratio": _log_density(synthetic, bandwidth) - _log_density(real, bandwidth),
        "local_likelihood": _local_likelihood(view, synthetic, bandwidth),
        "neighbour_count": _neighbour_count(synthetic, real),
        "classifier": _classifier(view),
    }
    scores = {name: panel.worst(values) for name, values in by_row.items()}
    voters = [rarity_scores(view, panel), *scores.values()]
    return scores | {"ensemble": np.mean([placements(v, v) for v in voters], axis=0)}


def synthetic_neighbours(view: View) -> Neighbours:
    cohort = view.cohort
    levels = cohort.rows.levels[cohort.cached(attack_targets.targets).rows]
    return nearest(cohort.cached(gower), levels, view.synthetic.levels, _NEIGHBOURS)


def _real_neighbours(cohort: EncodedCohort) -> Neighbours:
    rows, levels = cohort.cached(attack_targets.targets).rows, cohort.rows.levels
    owners = (cohort.patients[rows], cohort.patients)
    return nearest(cohort.cached(gower), levels[rows], levels, _NEIGHBOURS, owners)


def _bandwidth(real: Neighbours) -> float:
    """Narrow enough that the neighbours beyond the list add little to a density."""
    return max(float(np.mean(real.scores[:, 0] - real.scores[:, -1])) / 3, 1.0)


def _log_density(neighbours: Neighbours, bandwidth: float) -> np.ndarray:
    return np.logaddexp.reduce(neighbours.scores / bandwidth, axis=1)


def _local_likelihood(view: View, synthetic: Neighbours, bandwidth: float) -> np.ndarray:
    """Gen-LRA (Ward et al. 2025): Σ ln p(s | real and x) / p(s | real) over the s nearest to x."""
    cohort = view.cohort
    rows = cohort.cached(attack_targets.targets).rows
    owners = cohort.patients[rows]
    local = synthetic.rows[:, :_LOCAL]
    needed, position = np.unique(local, return_inverse=True)
    around = nearest(
        cohort.cached(gower), view.synthetic.levels[needed], cohort.rows.levels[rows], _LOCAL
    )
    total = np.zeros(len(rows))
    for rank, nearby in enumerate(position.reshape(local.shape).T):
        others = owners[around.rows[nearby]] != owners[:, None]
        kernels = np.where(others, around.scores[nearby], 0) / bandwidth
        gain = synthetic.scores[:, rank] / bandwidth - np.logaddexp.reduce(kernels, axis=1)
        total += np.logaddexp(0, gain) * (local[:, rank] != NOBODY)
    return total


def _neighbour_count(synthetic: Neighbours, real: Neighbours) -> np.ndarray:
    """DPI (Ward et al. 2024): the synthetic share of the target's nearest rows of either kind."""
    both = np.hstack([synthetic.scores, real.scores])
    inside = both >= np.sort(both, axis=1)[:, [-_NEIGHBOURS]]
    return inside[:, :_NEIGHBOURS].sum(axis=1) / inside.sum(axis=1)


def _classifier(view: View) -> np.ndarray:
    """How synthetic the target looks to a model that was trained on the other half of patients."""
    import lightgbm

    cohort = view.cohort
    rows, levels = cohort.cached(attack_targets.targets).rows, cohort.rows.levels
    synthetic = view.synthetic.levels[:_CLASSIFIER_ROWS]
    settings = {
        "objective": "binary",
        "learning_rate": 0.3,
        "min_data_in_leaf": 5,
        "max_bin": 63,
        "num_threads": 1,
        "force_col_wise": True,
        "deterministic": True,
        "verbose": -1,
    }
    scores = np.zeros(len(rows))
    for half in (0, 1):
        real = levels[cohort.patients % 2 != half][:_CLASSIFIER_ROWS]
        features = np.vstack([synthetic, real]).astype(np.float32)
        labels = np.arange(len(features)) < len(synthetic)
        model = lightgbm.train(settings, lightgbm.Dataset(features, labels), num_boost_round=20)
        scored = cohort.patients[rows] % 2 == half
        if scored.any():
            scores[scored] = model.predict(levels[rows[scored]].astype(np.float32), num_threads=1)
    return scores
