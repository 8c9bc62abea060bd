"""One yes-or-no choice: does a row's value lie in the upper or the lower part of a range?"""

from dataclasses import dataclass

import lightgbm as lgb
import numpy as np
from scipy.special import expit, logit

from gatekeeper.synthesis.models.boosted.settings import Settings

_FOLDS = 4


@dataclass(frozen=True, eq=False)
class Choice:
    line: np.ndarray  # intercept and slope on the trend's log odds
    boosters: tuple[lgb.Booster, ...] = ()
    boost: np.ndarray | None = None  # intercept and weight of the boosters' mean

    def log_odds(self, trend: np.ndarray, features: np.ndarray) -> np.ndarray:
        odds = self.line[0] + self.line[1] * trend
        if self.boost is None:
            return odds
        trees = [
            booster.predict(features, raw_score=True, num_threads=1) for booster in self.boosters
        ]
        return odds + self.boost[0] + self.boost[1] * np.mean(trees, axis=0)


def fit_line(upper: np.ndarray, trend: np.ndarray) -> Choice:
    """The trend alone, recalibrated."""
    return Choice(_calibrate(upper, trend, np.zeros(len(upper)), stiffness=4))


def fit_trees(
    line: Choice,
    upper: np.ndarray,
    trend: np.ndarray,
    features: np.ndarray,
    categorical: list[int],
    patients: np.ndarray,
    settings: Settings,
    seed: int,
) -> Choice:
    """Add trees for as long as they help on patients whom they were not fitted on."""
    start = line.log_odds(trend, features)
    parameters = _parameters(settings, seed)
    table = lgb.Dataset(
        features, upper, init_score=start, categorical_feature=categorical, params=parameters
    ).construct()
    if len(upper) < settings.folds_below:
        held_out = [patients % _FOLDS == fold for fold in range(_FOLDS)]
    else:
        held_out = [(patients + seed) % 6 == 0]
    held_out = [held for held in held_out if 0 < held.sum() < len(upper)]
    boosters = []
    for held in held_out:
        booster = lgb.Booster(parameters, table.subset(np.flatnonzero(~held).tolist()))
        boosters.append(booster.add_valid(table.subset(np.flatnonzero(held).tolist()), "held out"))
    if not boosters:
        return line

    rows = np.concatenate([np.flatnonzero(held) for held in held_out])
    untrained = np.logaddexp(0, np.where(upper, -start, start))[rows].sum()
    losses = [untrained]
    while len(losses) <= settings.rounds and len(losses) - np.argmin(losses) <= settings.patience:
        for booster in boosters:
            booster.update()
        losses.append(
            sum(
                b.eval_valid()[0][2] * held.sum()
                for b, held in zip(boosters, held_out, strict=True)
            )
        )
        if losses[-1] < 2e-3 * len(rows):  # as good as certain, and calibration does the rest
            break
    best = int(np.argmin(losses))
    if untrained - losses[best] < settings.least_gain:
        return line

    trees = []
    for booster, held in zip(boosters, held_out, strict=True):
        booster.best_iteration = best
        trees.append(booster.predict(features[held], raw_score=True, num_threads=1))
    # Stopping early leaves trees too timid, which would blur a rule that has no exceptions.
    boost = _calibrate(upper[rows], np.concatenate(trees), start[rows], stiffness=0.5)
    return Choice(line.line, tuple(boosters), boost)


def toss(log_odds: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Draw each row's side, with less sampling noise than independent draws have.

    The odds are first nudged towards the real share, so that errors in earlier columns do not add
    up. The draw is systematic (Madow 1949): every row keeps its probability, and every band of
    probabilities gets its expected count.
    """
    chance = expit(log_odds)
    nudge = (share * len(chance) - chance.sum()) / (np.sum(chance * (1 - chance)) + 5)
    order = np.lexsort((rng.random(len(chance)), log_odds))
    passed = np.floor(np.cumsum(expit(log_odds[order] + np.clip(nudge, -0.3, 0.3))) + rng.random())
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


def _parameters(settings: Settings, seed: int) -> dict[str, object]:
    return {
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
