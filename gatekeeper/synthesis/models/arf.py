"""Adversarial random forest (Watson et al. 2023).

A forest learns to tell real rows from fakes whose columns are independent. New fakes are drawn
inside its leaves, until a forest can no longer tell. Columns are then close to independent within
each leaf of the last forest that could, which makes its leaves a density to sample from.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from gatekeeper.synthesis.models.encoding.table import Encoded, encoded_model
from gatekeeper.synthesis.models.job import Job

_MISSING = -9.0  # below every score, so that one split sets the missing values apart
_LEAST_SPREAD = 0.02


@dataclass(frozen=True)
class _Settings:
    fitted_rows: int | None
    trees: int
    rounds: int
    leaf_patients: int
    tolerance: float  # an out-of-bag accuracy this close to 0.5 ends the game


_BY_EFFORT = {
    "quick": _Settings(12_000, trees=10, rounds=3, leaf_patients=15, tolerance=0.02),
    "standard": _Settings(30_000, trees=20, rounds=4, leaf_patients=15, tolerance=0.02),
    "full": _Settings(None, trees=30, rounds=10, leaf_patients=5, tolerance=0),
}


@encoded_model
def generate(encoded: Encoded, rows: int, job: Job, rng: np.random.Generator) -> np.ndarray:
    settings = _BY_EFFORT[job.effort]
    encoded = encoded.at_most(settings.fitted_rows)
    leaf_patients = max(settings.leaf_patients, job.smallest_cell) * (1, 3, 8)[job.regularisation]
    real = np.nan_to_num(encoded.matrix, nan=_MISSING).astype(np.float32)
    forest, accuracy = _contest(real, rng.permuted(real, axis=0), leaf_patients, settings, rng)
    for _ in range(settings.rounds - 1):
        if accuracy <= 0.5 + settings.tolerance:
            break
        fake = np.vstack(
            [
                _mix(real, leaves, rng)
                for leaves in _choose(forest, real, encoded.patients, leaf_patients, len(real), rng)
            ]
        )
        challenger, accuracy = _contest(real, fake, leaf_patients, settings, rng)
        if accuracy > 0.5 + settings.tolerance:
            forest = challenger
    numbers = [index for index, field in enumerate(encoded.fields) if field.scale is not None]
    batches = []
    for leaves in _choose(forest, real, encoded.patients, leaf_patients, rows, rng):
        batch = _mix(real, leaves, rng).astype(float)
        batch[:, numbers] = _smooth(encoded.matrix, numbers, leaves, rng)
        batches.append(batch)
    return rng.permutation(np.vstack(batches))


def _contest(
    real: np.ndarray, fake: np.ndarray, leaf: int, settings: _Settings, rng: np.random.Generator
) -> tuple[RandomForestClassifier, float]:
    """A forest that tells real from fake, and its out-of-bag accuracy."""
    forest = RandomForestClassifier(
        settings.trees,
        min_samples_leaf=leaf,
        oob_score=True,
        n_jobs=1,
        random_state=int(rng.integers(2**32)),
    )
    is_real = np.arange(len(real) + len(fake)) < len(real)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
        forest.fit(np.vstack([real, fake]), is_real)
    votes = forest.oob_decision_function_
    voted = votes.sum(axis=1) > 0
    return forest, float(np.mean((votes[voted, 1] > 0.5) == is_real[voted]))


@dataclass(frozen=True, eq=False)
class _Leaves:
    tree: DecisionTreeClassifier
    members: sparse.csr_matrix  # nodes × real rows
    chosen: np.ndarray  # a node for each new row


def _choose(
    forest: RandomForestClassifier,
    real: np.ndarray,
    patients: np.ndarray,
    leaf_patients: int,
    rows: int,
    rng: np.random.Generator,
) -> Iterator[_Leaves]:
    """Pick leaves by their share of the real rows. A small one defers to its parent."""
    owners = sparse.csr_matrix((np.ones(len(real)), (np.arange(len(real)), patients)))
    trees = forest.estimators_
    for tree, count in zip(
        trees, rng.multinomial(rows, [1 / len(trees)] * len(trees)), strict=True
    ):
        members = tree.decision_path(real).T.tocsr()
        too_small = (members @ owners).getnnz(axis=1) < leaf_patients
        too_small[0] = False
        parent = np.zeros(len(too_small), dtype=int)
        inner = np.flatnonzero(tree.tree_.children_left >= 0)
        parent[tree.tree_.children_left[inner]] = parent[tree.tree_.children_right[inner]] = inner
        chosen = rng.choice(tree.apply(real), count)
        while too_small[chosen].any():
            chosen = np.where(too_small[chosen], parent[chosen], chosen)
        yield _Leaves(tree, members, chosen)


def _mix(real: np.ndarray, leaves: _Leaves, rng: np.random.Generator) -> np.ndarray:
    """Each column from a row of its own within the leaf."""
    bounds, chosen = leaves.members.indptr, leaves.chosen[:, None]
    picks = rng.integers(bounds[chosen], bounds[chosen + 1], (len(chosen), real.shape[1]))
    return real[leaves.members.indices[picks], np.arange(real.shape[1])]


def _smooth(
    matrix: np.ndarray, numbers: list[int], leaves: _Leaves, rng: np.random.Generator
) -> np.ndarray:
    """Each number from a normal distribution fitted to the leaf and truncated to its bounds."""
    scores = np.nan_to_num(matrix[:, numbers])
    counts = (leaves.members @ (~np.isnan(matrix[:, numbers])).astype(float))[leaves.chosen]
    # A leaf where one or two patients have a value must not centre on it: lean on N(0, 1).
    prior = np.maximum(5 - counts, 0)
    mean = (leaves.members @ scores)[leaves.chosen] / (counts + prior)
    square = ((leaves.members @ scores**2)[leaves.chosen] + prior) / (counts + prior)
    spread = np.sqrt(np.maximum(square - mean**2, _LEAST_SPREAD**2))
    low, high = (
        ndtr((bound[:, numbers][leaves.chosen] - mean) / spread)
        for bound in _bounds(leaves.tree, matrix.shape[1])
    )
    rank = low + rng.random(mean.shape) * (high - low)
    return mean + spread * ndtri(np.clip(rank, 1e-9, 1 - 1e-9))


def _bounds(tree: DecisionTreeClassifier, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Each node's box, filled in one level at a time."""
    nodes = tree.tree_
    lows = np.full((nodes.node_count, columns), -np.inf)
    highs = -lows
    level = np.array([0])
    while len(level := level[nodes.children_left[level] >= 0]):
        left, right = nodes.children_left[level], nodes.children_right[level]
        lows[left] = lows[right] = lows[level]
        highs[left] = highs[right] = highs[level]
        highs[left, nodes.feature[level]] = nodes.threshold[level]
        lows[right, nodes.feature[level]] = nodes.threshold[level]
        level = np.concatenate([left, right])
    return lows, highs
