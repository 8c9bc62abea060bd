"""Whether the interval from rehearsals covers the truth, on recipes cheap enough to repeat often.

Patients are points of a normal distribution. The folds, the references and the interval are the
product's. Only the generator, and the model with which the attacker scores a file, are stand-ins.
"""

from collections.abc import Callable
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from gatekeeper.core.measurement import Finding
from gatekeeper.core.power import FOLDS
from gatekeeper.evaluation.attacks.references import Scored
from gatekeeper.evaluation.intervals import auc
from gatekeeper.evaluation.rehearsal import Measured, Rehearsals

# From training patients and other patients, to the attacker's score of the others under a file.
Recipe = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]
_COLUMNS = 8
_ALPHA = 0.05
_TRIES = 6


def ignores(train: np.ndarray, asked: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return _likelihood(rng.normal(size=train.shape), asked)


def overfits(train: np.ndarray, asked: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws from the training patients' own mean and covariance."""
    mixing = np.linalg.cholesky(np.cov(train.T)).T
    return _likelihood(train.mean(axis=0) + rng.normal(size=train.shape) @ mixing, asked)


def copies(
    train: np.ndarray, asked: np.ndarray, rng: np.random.Generator, share: float
) -> np.ndarray:
    """The best attack finds the copies and guesses the rest: an AUC of 0.5 + share / 2."""
    copied = np.isin(asked[:, 0], train[rng.random(len(train)) < share, 0])
    return 1000 * copied + rng.random(len(asked))


def rehearsed(
    recipe: Recipe, cohort: np.ndarray, rounds: int, rng: np.random.Generator
) -> Rehearsals:
    def round_(folds: int) -> list[Measured]:
        held = rng.permutation(len(cohort)) % folds
        members = [held != fold for fold in range(folds)]
        scores = [recipe(cohort[member], cohort, rng) for member in members]
        return [Measured(Scored(m, s, s, s)) for m, s in zip(members, scores, strict=True)]

    return Rehearsals(round_(2), [round_(FOLDS) for _ in range(rounds)])


def coverage(patients: int, rounds: int, repeats: int) -> dict[str, Any]:
    rng = np.random.default_rng(patients)
    recipes: dict[str, tuple[Recipe, float]] = {
        "ignores its rows": (ignores, 0.5),
        "overfits": (overfits, _outside_attack(overfits, patients, rng)),
        "copies 10%": (partial(copies, share=0.1), 0.55),
        "copies 20%": (partial(copies, share=0.2), 0.6),
    }
    result = {}
    for name, (recipe, truth) in recipes.items():
        cohorts = rng.normal(size=(repeats, patients, _COLUMNS))
        found = [rehearsed(recipe, c, rounds, rng).rehearsed("membership", _ALPHA) for c in cohorts]
        result[name] = _covered(found, truth)
    return result


def _covered(found: list[Finding], outside: float) -> dict[str, float]:
    """The interval is about the strongest attack, whose true AUC is its mean over all cohorts."""
    strongest = max(found[0].parts, key=lambda name: sum(f.parts[name] for f in found))
    own = np.array([finding.parts[strongest] for finding in found])
    truth = max(outside, own.mean()) if outside > 0.5 else outside
    value, lower, upper = np.array([(f.value, f.lower, f.upper) for f in found], float).T
    error = (upper - value) / NormalDist().inv_cdf(1 - _ALPHA)
    # A run takes the luckiest of its tries, and divides its error rate among them.
    shared = value + NormalDist().inv_cdf(1 - _ALPHA / _TRIES) * error
    luckiest = shared[: len(shared) // _TRIES * _TRIES].reshape(-1, _TRIES).min(axis=1)
    figures = {
        "outside_attacker": outside,
        "truth": truth,
        "upper_covers": np.mean(upper >= truth),
        "lower_covers": np.mean(lower <= truth),
        "luckiest_of_six_covers": np.mean(luckiest >= truth),
        "spread_over_stated_error": own.std() / error.mean(),
    }
    return {name: round(float(figure), 3) for name, figure in figures.items()}


def _outside_attack(recipe: Recipe, patients: int, rng: np.random.Generator) -> float:
    """The mean AUC of an attacker with 20 references and non-members from the population."""
    size, found = patients - patients // FOLDS, []
    for _ in range(100):
        asked = rng.normal(size=(2 * size, _COLUMNS))
        usual = [recipe(rng.normal(size=(size, _COLUMNS)), asked, rng) for _ in range(20)]
        scores = recipe(asked[:size], asked, rng) - np.mean(usual, axis=0)
        found.append(auc(scores, np.arange(2 * size) < size).value)
    return float(np.mean(found))


def _likelihood(file: np.ndarray, asked: np.ndarray) -> np.ndarray:
    away = asked - file.mean(axis=0)
    return np.asarray(-0.5 * (away @ np.linalg.inv(np.cov(file.T)) * away).sum(axis=1))
