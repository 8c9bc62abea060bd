"""The informed attacker's scores: how likely a patient's record is under models of a file.

A score alone mostly says how ordinary the patient is. It gives membership away once it is set
against the same patient's scores under reference files, which `references` does.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import lightgbm
import numpy as np
import pandas as pd
from scipy.special import ndtri

from gatekeeper.cohort.clean import clean
from gatekeeper.evaluation.attacks import views
from gatekeeper.evaluation.encoding import FIRST, MISSING, EncodedCohort, Scale, encode_rows
from gatekeeper.evaluation.trial import Split, Trial, domains

_MOST_PATIENTS = 30_000  # a fifth of them as non-members give an AUC to ±0.004
_MOST_ROWS_A_PATIENT = 12
_RIDGE = 0.1
_ROUNDS = 25
_BINS, _COARSE_BINS = 32, 24
_PRIOR_ROWS = 2  # in each bar of a histogram
_MOST_LABELS = 8  # of a column, the commonest; each is one question
_RAREST = 0.01  # a level with a smaller share is not asked about
_SETTINGS = {
    "objective": "binary",
    "num_leaves": 10,
    "max_bin": 2 * _BINS,
    "min_data_in_bin": 1,
    "bin_construct_sample_cnt": 5_000,
    "lambda_l2": 1,
    "num_threads": 1,
    "force_col_wise": True,
    "deterministic": True,
    "verbose": -1,
}


@dataclass(frozen=True, eq=False)
class Attacked:
    """The patients whom every file of a run is scored on, whichever of them it was made from."""

    patients: np.ndarray  # ascending
    owners: np.ndarray  # by row, a position in `patients`
    rows: pd.DataFrame


def attacked(split: Split) -> Attacked:
    rng = np.random.default_rng(0)
    owners = np.concatenate([split.train_patients, split.holdout_patients])
    patients = np.sort(rng.permutation(np.unique(owners))[:_MOST_PATIENTS])
    order = rng.permutation(np.flatnonzero(np.isin(owners, patients)))
    visit = pd.Series(order).groupby(owners[order]).cumcount().to_numpy()
    kept = order[visit < _MOST_ROWS_A_PATIENT]
    rows = pd.concat([split.train, split.holdout], ignore_index=True).iloc[kept]
    cleaned = clean(rows.reset_index(drop=True), split.schema, split.cached(domains))
    return Attacked(patients, np.searchsorted(patients, owners[kept]), cleaned.rows)


def log_likelihoods(trial: Trial) -> np.ndarray:
    """Return each attacked patient's scores under boosted trees, correlations and histograms."""
    view, panel = trial.cached(views.released), trial.split.cached(attacked)
    cohort, file = view.cohort, view.synthetic.levels
    targets = encode_rows(cohort.scales, panel.rows).levels
    # Evidence adds up over a patient's rows, and its noise with their square root.
    spread = np.sqrt(np.bincount(panel.owners))
    return np.array(
        [
            np.bincount(panel.owners, model(cohort, file, targets)) / spread
            for model in (_under_trees, _under_correlations, _under_histograms)
        ]
    )


def histogram_scores(trial: Trial) -> np.ndarray:
    """Return each attacked patient's score under the file's histograms, less that under the real
    half of the patients that lacks them. That needs neither a model nor a reference file."""
    view, panel = trial.cached(views.released), trial.split.cached(attacked)
    targets, odd = encode_rows(view.cohort.scales, panel.rows).levels, panel.owners % 2 == 1
    file, *halves = (
        _under_histograms(view.cohort, rows, targets)
        for rows in (view.synthetic.levels, targets[~odd], targets[odd])
    )
    summed = np.bincount(panel.owners, file - np.where(odd, *halves))
    return summed / np.sqrt(np.bincount(panel.owners))


def _under_histograms(cohort: EncodedCohort, file: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each column by itself, coarsely and by value. Each member raises their own bars a little."""
    total = np.zeros(len(targets))
    for column, scale in enumerate(cohort.scales):
        for bands in (cohort.bands(column, _COARSE_BINS), np.arange(scale.size)):
            counts = np.bincount(bands[file[:, column]], minlength=bands.max() + 1)
            total += np.log((counts + _PRIOR_ROWS) / len(file))[bands[targets[:, column]]]
    return total


def _under_correlations(cohort: EncodedCohort, file: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """One normal distribution over all columns. Each member moves its correlations a little."""
    terms = [
        (column, by_level)
        for column in range(len(cohort.scales))
        for by_level in _terms(cohort, column)
    ]
    if not terms:
        return np.zeros(len(targets))
    known, asked = (
        np.column_stack([by_level[levels[:, column]] for column, by_level in terms])
        for levels in (file, targets)
    )
    centre = known.mean(axis=0)
    known, asked = known - centre, asked - centre
    covariance = known.T @ known / len(known) + _RIDGE * np.eye(len(terms))
    return np.asarray(-0.5 * (asked @ np.linalg.inv(covariance) * asked).sum(axis=1))


def _terms(cohort: EncodedCohort, column: int) -> Iterator[np.ndarray]:
    """By level: a number's normal score, and a mark for each level that is asked about."""
    scale, shares = cohort.scales[column], cohort.shares[column]
    if len(scale.points):
        ranks = np.clip(cohort.ranks(column), 1e-3, 1 - 1e-3)
        yield np.concatenate([np.zeros(FIRST), ndtri(ranks)])
    yield from (2.0 * (np.arange(scale.size) == level) for level in _labels(scale, shares))


def _under_trees(cohort: EncodedCohort, file: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each column is modelled given the others, as yes-or-no questions for small boosted models."""
    known, asked = _features(cohort, file), _features(cohort, targets)
    total = np.zeros(len(targets))
    for column, scale in enumerate(cohort.scales):
        others = [j for j in range(len(cohort.scales)) if j != column]
        table, unseen = lightgbm.Dataset(known[:, others], params=_SETTINGS), asked[:, others]
        for is_yes in _questions(scale, cohort.shares[column]):
            answers = is_yes[file[:, column]]
            odds = _log_odds(table, answers, unseen)
            total -= np.logaddexp(0, np.where(is_yes[targets[:, column]], -odds, odds))
    return total


def _log_odds(table: lightgbm.Dataset, answers: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    if answers.all() or not answers.any() or not unseen.shape[1]:
        return np.full(len(unseen), np.log((answers.sum() + 0.5) / ((~answers).sum() + 0.5)))
    booster = lightgbm.Booster(_SETTINGS, table.set_label(answers.astype(np.float32)))
    for _ in range(_ROUNDS):
        booster.update()
    return np.asarray(booster.predict(unseen, raw_score=True, num_threads=1))


def _questions(scale: Scale, shares: np.ndarray) -> Iterator[np.ndarray]:
    """By level, whether the answer is yes: a number at its quartiles, a label, or none."""
    levels = np.arange(scale.size)
    if len(scale.points) > 1:
        below = np.cumsum(shares[FIRST:]) / shares[FIRST:].sum()
        cuts = np.minimum(np.searchsorted(below, (0.25, 0.5, 0.75)), len(below) - 2)
        yield from (levels > FIRST + cut for cut in np.unique(cuts))
    yield from (levels == level for level in _labels(scale, shares))


def _labels(scale: Scale, shares: np.ndarray) -> np.ndarray:
    """The levels that are asked about by name. Of two labels, one says it all."""
    if len(scale.points):
        return np.array([MISSING] if shares[MISSING] >= _RAREST else [], dtype=int)
    common = np.argsort(-shares, kind="stable")[: min((shares >= _RAREST).sum(), _MOST_LABELS)]
    return common[1:] if len(common) == 2 else common


def _features(cohort: EncodedCohort, levels: np.ndarray) -> np.ndarray:
    """Numbers in equally filled bins, with missing values below them, and labels by frequency."""
    features = levels.astype(np.float32)
    for column, scale in enumerate(cohort.scales):
        if len(scale.points) > _BINS:
            features[:, column] = cohort.bands(column, _BINS)[levels[:, column]]
    return features
