"""Principal components of a candidate × metric matrix of scores."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Scaling = Literal["raw", "min-max", "z-score"]


@dataclass(frozen=True)
class Axes:
    explained: np.ndarray  # each component's share of the variance
    positions: np.ndarray  # row × component
    loadings: np.ndarray  # component × metric


def principal_axes(scores: np.ndarray, is_privacy: np.ndarray) -> Axes:
    """The components, each signed to point from fidelity and utility towards privacy."""
    left, singular, right = np.linalg.svd(scores - scores.mean(axis=0), full_matrices=False)
    towards_privacy = np.where(
        is_privacy, 1 / max(is_privacy.sum(), 1), -1 / max((~is_privacy).sum(), 1)
    )
    signs = np.where(right @ towards_privacy < 0, -1.0, 1.0)
    variance = singular**2
    return Axes(
        explained=variance / (variance.sum() or 1),
        positions=left * singular * signs,
        loadings=right * signs[:, None],
    )


def rescale(scores: np.ndarray, scaling: Scaling) -> np.ndarray:
    if scaling == "raw":
        return scores
    spread = np.ptp(scores, axis=0) if scaling == "min-max" else scores.std(axis=0)
    return (scores - scores.mean(axis=0)) / np.where(spread > 1e-12, spread, 1)


def subsets(metrics: int, always: int, dropped: float, draws: int = 1000) -> list[np.ndarray]:
    """Seeded draws of the metrics that remain when a share is dropped, never `always`."""
    random = np.random.default_rng(0)
    others = np.delete(np.arange(metrics), always)
    kept = max(len(others) - round(dropped * metrics), min(1, len(others)))
    return [np.append(random.permutation(others)[:kept], always) for _ in range(draws)]


def spearman(first: np.ndarray, second: np.ndarray) -> float:
    """The rank correlation, with ties averaged; 0 where one side has no order."""
    a, b = _centred_ranks(first), _centred_ranks(second)
    scale = np.sqrt((a @ a) * (b @ b))
    return float(a @ b / scale) if scale else 0.0


def _centred_ranks(values: np.ndarray) -> np.ndarray:
    return np.sign(values[:, None] - values[None, :]).sum(axis=1)
