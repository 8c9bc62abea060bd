"""How likely the candidate's rows are under models of the real rows, as SDMetrics defines it.

Each model is fitted once for all candidates. A candidate that collapses onto the commonest
patients is likelier than real rows, so the scores reward being as likely, not more.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.stats import entropy, ks_2samp
from sklearn.mixture import GaussianMixture

from gatekeeper.evaluation.metrics.tables import (
    MOST_LEVELS,
    RealTables,
    crosstab,
    library_seed,
    pick,
    real_tables,
    sampled,
    tables,
)
from gatekeeper.evaluation.trial import MetricValue, NotApplicable, Split, Trial

MIXTURE_ROWS = 10_000
COMPONENTS = 10
IMPOSSIBLE = 1e-8  # the library's stand-in for a likelihood of zero


def gm_log_likelihood(trial: Trial) -> MetricValue:
    real, synthetic = tables(trial)
    mixture = trial.split.cached(_mixture)
    candidate, *references = (
        mixture.score_samples(mixture_input(real, rows)) for rows in _sides(real, synthetic)
    )
    return MetricValue(
        float(candidate.mean()),
        _agreement(candidate, references),
        {"real": float(references[0].mean())},
        sampled(MIXTURE_ROWS, len(real.train)),
    )


def bn_likelihood(trial: Trial) -> MetricValue:
    candidate, *references = (np.exp(logs).mean() for logs in trial.cached(_log_likelihoods))
    score = max(min(candidate, other) / max(candidate, other, 1e-300) for other in references)
    return MetricValue(float(candidate), float(score), {"real": float(references[0])})


def bn_log_likelihood(trial: Trial) -> MetricValue:
    sides = trial.cached(_log_likelihoods)
    value, real = (np.where(np.isinf(logs), np.log(IMPOSSIBLE), logs).mean() for logs in sides[:2])
    return MetricValue(float(value), _agreement(sides[0], sides[1:]), {"real": float(real)})


def mixture_input(real: RealTables, rows: np.ndarray) -> np.ndarray:
    """The numeric columns on the training range, with the training mean for missing values."""
    numeric = ~real.categorical & ~np.isnan(real.train).all(axis=0)
    if not numeric.any():
        raise NotApplicable("The table has no numeric column.")
    return real.scaled(np.where(np.isnan(rows), real.means, rows))[:, numeric]


def _sides(real: RealTables, synthetic: np.ndarray) -> list[np.ndarray]:
    return [rows for rows in (synthetic, real.train, real.holdout) if len(rows)]


def _agreement(candidate: np.ndarray, references: list[np.ndarray]) -> float:
    """1 − KS distance of the rows' likelihoods from those of the training or the holdout rows.
    The model flatters the first and the second are few, so the closer one counts."""
    return max(1 - float(ks_2samp(candidate, other, method="asymp")[0]) for other in references)


def _mixture(split: Split) -> GaussianMixture:
    real = split.cached(real_tables)
    rows = mixture_input(real, real.train[pick(len(real.train), MIXTURE_ROWS, split.seed)])
    components = int(np.clip(len(rows) // 50, 1, COMPONENTS))
    mixture = GaussianMixture(components, covariance_type="diag", random_state=library_seed(split))
    return mixture.fit(rows)


@dataclass(frozen=True)
class _Network:
    """A Chow-Liu (1968) tree: P(x) = Π P(xᵢ) · Π over edges P(xᵢ, xⱼ) / (P(xᵢ)·P(xⱼ)).

    The library's takes seconds to import, loops over rows, and crashes on an unseen category.
    """

    margins: list[np.ndarray]
    edges: dict[tuple[int, int], np.ndarray]  # each edge's ratio

    def log_likelihood(self, levels: list[np.ndarray]) -> np.ndarray:
        factors = [margin[codes] for margin, codes in zip(self.margins, levels, strict=True)]
        factors += [ratio[levels[a], levels[b]] for (a, b), ratio in self.edges.items()]
        with np.errstate(divide="ignore"):
            return np.log(factors).sum(axis=0)


def _log_likelihoods(trial: Trial) -> list[np.ndarray]:
    real, synthetic = tables(trial)
    network = trial.split.cached(_network)
    return [network.log_likelihood(_levels(real, rows)) for rows in _sides(real, synthetic)]


def _levels(real: RealTables, rows: np.ndarray) -> list[np.ndarray]:
    return [real.levels(rows, column) for column in np.flatnonzero(real.categorical)]


def _network(split: Split) -> _Network:
    real = split.cached(real_tables)
    levels = _levels(real, real.train)
    if not levels:
        raise NotApplicable("The table has no categorical column.")
    sizes = [min(real.common[c], MOST_LEVELS) + 2 for c in np.flatnonzero(real.categorical)]
    margins = [
        np.bincount(codes, minlength=size) / len(codes)
        for codes, size in zip(levels, sizes, strict=True)
    ]
    entropies = [entropy(margin) for margin in margins]

    def joint(a: int, b: int) -> np.ndarray:
        return crosstab(levels[a], levels[b], (sizes[a], sizes[b])) / len(real.train)

    costs = np.zeros((len(levels), len(levels)))
    for a, b in combinations(range(len(levels)), 2):
        shares = joint(a, b)
        shares = shares[shares > 0]
        information = entropies[a] + entropies[b] + shares @ np.log(shares)
        costs[a, b] = -1 - information  # a cost of zero would mean no edge
    edges = {
        (a, b): joint(a, b) / np.maximum(np.outer(margins[a], margins[b]), 1e-300)
        for a, b in zip(*minimum_spanning_tree(costs).nonzero(), strict=True)
    }
    return _Network(margins, edges)
