"""The marginals that AIM should get right. They follow from the request alone, never from a row.

A marginal is the table of counts over a few columns, which are given by position, ascending.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np

Marginal = tuple[int, ...]

WIDEST = 3  # columns in one marginal of the workload
MOST_MARGINALS = 600  # of one group; a wider table gets a sample


def candidates(
    columns: int, target: int, analyses: Sequence[Marginal], rng: np.random.Generator
) -> dict[Marginal, float]:
    """Every part of a workload marginal r, weighted by Σ c_s |r ∩ s| over the workload's s."""
    wanted = workload(columns, target, analyses, rng)
    by_column = np.zeros(columns)
    for marginal, weight in wanted.items():
        by_column[list(marginal)] += weight
    parts = {
        part
        for marginal in wanted
        for size in range(1, len(marginal) + 1)
        for part in combinations(marginal, size)
    }
    return {part: float(by_column[list(part)].sum()) for part in sorted(parts)}


def workload(
    columns: int, target: int, analyses: Sequence[Marginal], rng: np.random.Generator
) -> dict[Marginal, float]:
    """Groups of equal total weight: the pairs, the target's triples, and each analysis's own."""
    others = [column for column in range(columns) if column != target]
    with_target = [tuple(sorted((target, *pair))) for pair in _subsets(others, 2)]
    groups = [_some(_subsets(range(columns), 2), rng), _some(with_target, rng)]
    groups += [_some(_subsets(sorted(set(own)), WIDEST), rng) for own in analyses]
    weights: Counter[Marginal] = Counter()
    for group in groups:
        weights.update(dict.fromkeys(group, 1 / len(group)))
    return dict(weights)


def _subsets(columns: Sequence[int], size: int) -> list[Marginal]:
    return list(combinations(columns, min(size, len(columns))))


def _some(marginals: list[Marginal], rng: np.random.Generator) -> list[Marginal]:
    return [marginals[place] for place in rng.permutation(len(marginals))[:MOST_MARGINALS]]
