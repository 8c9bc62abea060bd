"""One yes-or-no choice: does a row's value lie in the upper or the lower part of a range?"""

import numpy as np
from scipy.special import expit, logit

from gatekeeper.synthesis.models.boosted.settings import Settings
from gatekeeper.synthesis.models.boosted.trees import FoldedTrees

_FOLDS = 4


def fit_line(upper: np.ndarray, trend: np.ndarray) -> np.ndarray:
    """Return the intercept and the slope that recalibrate the trend's log odds."""
    return _calibrate(upper, trend, np.zeros(len(upper)), stiffness=4)


def tree_odds(
    upper: np.ndarray,
    start: np.ndarray,
    features: np.ndarray,
    new_features: np.ndarray,
    categorical: tuple[int, ...],
    patients: np.ndarray,
    settings: Settings,
    seed: int,
) -> np.ndarray | float:
    """Return the log odds that trees add to `start`, for the new rows.

    Trees are added for as long as they help on patients whom they were not fitted on.
    """
    if len(upper) < settings.folds_below:
        folds = [patients % _FOLDS == fold for fold in range(_FOLDS)]
    else:
        folds = [(patients + seed) % 6 == 0]
    if not (folds := [held for held in folds if 0 < held.sum() < len(upper)]):
        return 0.0
    rows = np.concatenate([np.flatnonzero(held) for held in folds])
    losses = [np.logaddexp(0, np.where(upper, -start, start))[rows].sum()]
    best = 0
    with FoldedTrees(
        features, upper, start, folds, _parameters(settings, categorical, seed)
    ) as trees:
        while len(losses) <= settings.rounds and len(losses) - best <= settings.patience:
            losses.append(trees.grow())
            best = int(np.argmin(losses))
            if losses[-1] < 2e-3 * len(rows):  # as good as certain, and calibration does the rest
                break
        if losses[0] - losses[best] < settings.least_gain:
            return 0.0
        held_out = [trees.predict(fold, features[held], best) for fold, held in enumerate(folds)]
        new = np.mean([trees.predict(fold, new_features, best) for fold in range(len(folds))], 0)
    # Stopping early leaves trees too timid, which would blur a rule that has no exceptions.
    shift, weight = _calibrate(upper[rows], np.concatenate(held_out), start[rows], stiffness=0.5)
    return shift + weight * new


def toss(
    log_odds: np.ndarray, share: float, rng: np.random.Generator, systematic: bool
) -> np.ndarray:
    """Draw each row's side.

    The odds are first nudged towards the real share, so that errors in earlier columns do not add
    up. In a `systematic` draw (Madow 1949) every row keeps its probability, and every band of
    probabilities gets its expected count. That leaves less noise, to hide the members in too.
    """
    chance = expit(log_odds)
    nudge = (share * len(chance) - chance.sum()) / (np.sum(chance * (1 - chance)) + 5)
    chance, lots = expit(log_odds + np.clip(nudge, -0.3, 0.3)), rng.random(len(chance))
    if not systematic:
        return lots < chance
    order = np.lexsort((lots, log_odds))
    passed = np.floor(np.cumsum(chance[order]) + rng.random())
    upper = np.empty(len(chance), dtype=bool)
    upper[order] = np.diff(passed, prepend=0) > 0
    return upper


def _calibrate(
    upper: np.ndarray, score: np.ndarray, offset: np.ndarray, stiffness: float
) -> np.ndarray:
    """Platt scaling by damped Newton steps, with the slope drawn towards 1."""
    design = np.column_stack([np.ones(len(score)), score])
    prior, penalty = np.array([0.0, 1.0]), np.array([0.05, stiffness])

    def loss(weights: np.ndarray) -> float:
        odds = offset + design @ weights
        misfit = np.logaddexp(0, np.where(upper, -odds, odds)).sum()
        return misfit + penalty @ (weights - prior) ** 2 / 2

    flat = np.array([logit((upper.sum() + 0.5) / (len(upper) + 1)), 0.0])
    weights = min(prior, flat, key=loss)
    current = loss(weights)
    for _ in range(20):
        chance = expit(offset + design @ weights)
        gradient = design.T @ (chance - upper) + penalty * (weights - prior)
        curvature = (design.T * (chance * (1 - chance))) @ design + np.diag(penalty)
        step = np.linalg.solve(curvature, gradient)
        if step @ gradient < 0.01:
            break
        while (improved := loss(weights - step)) > current:
            step /= 2
        weights, current = weights - step, improved
    return weights


def _parameters(settings: Settings, categorical: tuple[int, ...], seed: int) -> dict[str, object]:
    return {
        "categorical_feature": ",".join(map(str, categorical)),
        "objective": "binary",
        "learning_rate": settings.learning_rate,
        "num_leaves": settings.leaves,
        "min_data_in_leaf": settings.leaf_rows,
        "min_data_per_group": settings.leaf_rows,
        "cat_smooth": settings.leaf_rows,  # also the fewest rows for a label to be split on
        "max_cat_to_onehot": 4,
        "lambda_l2": 3,
        "min_gain_to_split": 1,
        "max_delta_step": 4,
        "max_bin": settings.bins,
        "bin_construct_sample_cnt": 100 * settings.bins,
        "feature_pre_filter": False,
        "force_col_wise": True,
        "deterministic": True,
        "num_threads": 1,
        "seed": seed,
        "verbosity": -1,
    }
