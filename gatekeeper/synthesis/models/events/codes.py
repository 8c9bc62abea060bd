"""Drawing the next of very many kinds of event, such as diagnoses or drugs.

It is a multinomial logistic regression. A code's odds are its share after the event before, times
a factor for how lately the patient last had it, times a sparse linear term in the history and in a
profile of the patient's other codes. That term is what makes codes occur together.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from sklearn.utils.extmath import randomized_svd

from gatekeeper.synthesis.models.events.examples import Examples, Settings, holders

FEW_KINDS = 12  # up to so many in each table, boosted trees choose the next event instead
MOST_CODES = 1000  # the rarer ones share the last place, and are drawn by their shares alone
RECENCIES = 5  # as `State.recency` gives them
_PROFILE = 16
_CELLS = 2**19  # of examples × codes at a time, which fit the processor's cache
_BATCH, _LEARNING_RATE = 256, 0.03
_CLEAR = 1  # standard errors, below which a coefficient is 0


def profile_loadings(
    codes: np.ndarray, patients: np.ndarray, size: int, components: int, cell: int
) -> np.ndarray:
    """Codes × components: the main directions in which patients' sets of codes differ."""
    had = csr_matrix((np.ones(len(codes), bool), (pd.factorize(patients)[0], codes)))
    had.resize(had.shape[0], size)
    counts = np.asarray(had.sum(axis=0)).ravel()
    weights = np.where(counts >= 4 * cell, 1 / np.sqrt(counts + had.shape[0] / 20), 0)
    loadings, count = np.zeros((size, components), np.float32), min(components, *had.shape)
    _, _, directions = randomized_svd(had.multiply(weights).tocsr(), count, random_state=0)
    loadings[:, :count] = directions.T * weights[:, None]
    return loadings


@dataclass(frozen=True, eq=False)
class CodeModel:
    following: np.ndarray  # group × code, like all odds here as logarithms
    again: np.ndarray  # recency × code
    loadings: np.ndarray
    scaling: np.ndarray  # the terms' means and standard deviations
    weights: np.ndarray  # term × code
    rarest: np.ndarray  # the cumulative shares of the codes that share the last place

    def draw(
        self,
        features: np.ndarray,
        groups: np.ndarray,
        recency: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        codes = np.empty(len(groups), int)
        for rows in _batches(np.arange(len(groups)), recency.shape[1]):
            terms = self.terms(features[rows], recency[rows])
            ends = np.cumsum(self.odds(terms, groups[rows], recency[rows]), axis=1)
            codes[rows] = (ends < ends[:, -1:] * (1 - rng.random((len(rows), 1)))).sum(axis=1)
        rare = np.flatnonzero(codes == MOST_CODES - 1)
        codes[rare] += np.searchsorted(self.rarest, rng.random(len(rare)) * self.rarest[-1:].sum())
        return codes

    def correct(self, real: np.ndarray, drawn: np.ndarray, patients: int, weight: float) -> None:
        """Take out the drift of a trial draw. Each array is its holders and its rows, by code.

        Fitted one step ahead on real histories, a model meets somewhat different ones of its own.
        """
        (held, rows), (holding, given) = real[:, : MOST_CODES - 1], drawn[:, : MOST_CODES - 1]
        first = [10 - patients * np.log1p(-0.97 * count / patients) for count in (held, holding)]
        repeats = (rows - held + 20) / (held + 5), (given - holding + 20) / (holding + 5)
        self.again[0, : len(held)] += weight * np.log(first[0] / first[1])
        self.again[1:, : len(held)] += weight / 2 * np.log(repeats[0] / repeats[1])

    def terms(self, features: np.ndarray, recency: np.ndarray) -> np.ndarray:
        both = np.hstack([features, (recency > 0).astype(np.float32) @ self.loadings])
        return np.clip(np.nan_to_num((both - self.scaling[0]) / self.scaling[1]), -4, 4)

    def odds(self, terms: np.ndarray, groups: np.ndarray, recency: np.ndarray) -> np.ndarray:
        odds = terms @ self.weights + self.following[groups] + self.again[0]
        rows, codes = np.nonzero(recency)
        odds[rows, codes] += self.again[recency[rows, codes], codes] - self.again[0, codes]
        odds -= odds.max(axis=1, keepdims=True)
        return np.exp(odds, out=odds)


def fit_codes(
    codes: np.ndarray,
    groups: np.ndarray,
    recency: np.ndarray,
    examples: Examples,
    possible: np.ndarray,
    shares: np.ndarray,
    settings: Settings,
) -> CodeModel:
    """`possible` is group × code. `shares` are of all rows, of which the examples may be a sample,
    and 0 for a code that too few patients have."""
    size, cell, patients = recency.shape[1], settings.smallest_cell, examples.patients
    places = np.minimum(np.arange(len(shares)), size - 1)
    codes, overall = places[codes], np.bincount(places, shares)

    # A succession that too few patients have counts only towards the overall shares.
    numbers, pairs = pd.factorize(groups.astype(np.int64) * size + codes)
    counts = np.bincount(numbers)
    common = holders(numbers, patients, len(pairs)) >= settings.fewest_holders(patients)
    pooled = np.bincount(pairs[~common] // size, counts[~common], len(possible)) + 0.01
    table = pooled[:, None] * overall
    table.flat[pairs[common]] += counts[common]
    following = np.log(table * possible + 1e-30).astype(np.float32)

    loadings = profile_loadings(codes, patients, size, _PROFILE, cell)
    some = np.random.default_rng(settings.seed).permutation(len(codes))[:5000]
    both = pd.DataFrame(np.hstack([examples.features[some], (recency[some] > 0) @ loadings]))
    scaling = np.array([both.mean(), both.std().where(both.std() > 1e-6)], np.float32)
    again, weights = (np.zeros((n, size), np.float32) for n in (RECENCIES, both.shape[1]))
    model = CodeModel(following, again, loadings, scaling, weights, np.cumsum(shares[size - 1 :]))

    fitting = _Fitting(model, codes, groups, recency, examples)
    for _ in range(3):
        fitting.calibrate()
    fitting.descend(settings)
    for _ in range(2):
        fitting.calibrate()
    return model


class _Fitting:
    """Changes the model's arrays in place."""

    def __init__(
        self,
        model: CodeModel,
        codes: np.ndarray,
        groups: np.ndarray,
        recency: np.ndarray,
        examples: Examples,
    ) -> None:
        self.model, self.codes, self.groups, self.recency = model, codes, groups, recency
        self.size, self.patients = recency.shape[1], examples.patients
        parts = _batches(np.arange(len(codes)), self.size)
        self.terms = np.vstack([model.terms(examples.features[p], recency[p]) for p in parts])

    def chances(self, rows: np.ndarray) -> np.ndarray:
        odds = self.model.odds(self.terms[rows], self.groups[rows], self.recency[rows])
        return odds / odds.sum(axis=1, keepdims=True)

    def calibrate(self) -> None:
        """One step of proportional fitting, to how often each code comes at each recency.

        A code with few events takes the factor that all codes have at that recency.
        """
        again, everyone = self.model.again, np.arange(len(self.codes))
        cells = self.recency[everyone, self.codes].astype(int) * self.size + self.codes
        seen = np.bincount(cells, minlength=again.size).reshape(again.shape)
        expected = np.zeros(again.shape)
        for rows in _batches(everyone, self.size):
            chances, recency = self.chances(rows), self.recency[rows]
            at = np.nonzero(recency)
            cells = recency[at].astype(int) * self.size + at[1]
            had = np.bincount(cells, chances[at], again.size).reshape(again.shape)
            had[0] = chances.sum(axis=0) - had.sum(axis=0)
            expected += np.maximum(had, 0)
        # The first code ends a visit, and is no event that a patient has.
        shared = (seen[:, 1:].sum(axis=1) + 0.01) / (expected[:, 1:].sum(axis=1) + 0.01)
        again += np.log(shared[:, None] * (seen + 1) / (expected * shared[:, None] + 1))

    def descend(self, settings: Settings) -> None:
        """Adam (Kingma and Ba 2015) with a lasso penalty, which counts patients and not rows."""
        weights, rng = self.model.weights, np.random.default_rng(settings.seed)
        held = holders(self.codes, self.patients, self.size)
        shares = np.bincount(self.codes, minlength=self.size) / len(self.codes)
        caution = _CLEAR * np.sqrt(settings.leaf_rows / 30)
        penalty = (caution * shares * (1 - shares) / np.sqrt(held + 1)).astype(np.float32)
        learnt = held >= 4 * settings.smallest_cell
        steps = min(16 * settings.rounds, 200 + 4 * len(self.codes) // _BATCH)
        mean, square = np.zeros((2, *weights.shape), np.float32)
        for step in range(1, steps + 1):
            rows = rng.integers(len(self.codes), size=_BATCH)
            errors = self.chances(rows)
            errors[np.arange(_BATCH), self.codes[rows]] -= 1
            slope = self.terms[rows].T @ errors / _BATCH * learnt
            mean += 0.1 * (slope - mean)
            square += max(0.01, 1 / step) * (slope**2 - square)
            rate = _LEARNING_RATE * (1 - step / steps) / (np.sqrt(square) + 1e-4)
            moved = weights - rate * mean
            weights[:] = np.sign(moved) * np.maximum(np.abs(moved) - rate * penalty, 0)


def _batches(rows: np.ndarray, codes: int) -> Iterator[np.ndarray]:
    size = _CELLS // codes
    return (rows[start : start + size] for start in range(0, len(rows), size))
