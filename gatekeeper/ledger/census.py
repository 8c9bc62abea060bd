"""Two tables counted by equal rows, and whether they have more in common than chance gives."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

# In standard errors. It is high because the columns were searched for with the same figure.
BEYOND_CHANCE = 6
_IMPROBABLE = 20  # minus the logarithm of a probability


class Census:
    """A class is a set of equal keys, from our table and from theirs."""

    def __init__(self, ours: np.ndarray, theirs: np.ndarray) -> None:
        distinct, classes = np.unique(np.concatenate([ours, theirs]), return_inverse=True)
        self.ours, self.theirs = classes[: len(ours)], classes[len(ours) :]
        self.our_counts = np.bincount(self.ours, minlength=len(distinct))
        self.their_counts = np.bincount(self.theirs, minlength=len(distinct))
        self._sizes = self.our_counts + self.their_counts
        self._our_share = len(ours) / max(len(classes), 1)

    @cached_property
    def matches(self) -> int:
        return int(np.minimum(self.our_counts, self.their_counts).sum())

    @cached_property
    def evidence(self) -> float:
        """Return by how many standard errors the classes are split more evenly than by chance.

        Two samples of one population share each class out binomially. A patient who is in both
        tables always adds one to each side. This is a two-sample U-statistic, with each class
        weighted by its size, so it needs no model of how the columns depend on each other.
        """
        if not self.matches:
            return 0
        p, q = self._our_share, 1 - self._our_share
        several = self._sizes > 1
        a, b, sizes = self.our_counts[several], self.their_counts[several], self._sizes[several]
        products = (a * q - b * p) ** 2 - a * q**2 - b * p**2
        z = -(products / sizes).sum() / (p * q * math.sqrt(2 * ((sizes - 1) / sizes).sum()))
        # A few large classes cannot reach a high z, even where all their counts are equal.
        equal = np.array_equal(self.our_counts, self.their_counts)
        improbable = equal and np.log(np.pi * sizes[1:] / 2).sum() / 2 > _IMPROBABLE
        return max(z, BEYOND_CHANCE) if improbable else z

    @property
    def tells_rows_apart(self) -> bool:
        """Whether most rows are alone in their class, within their own table."""
        alone = (self.our_counts == 1).sum() + (self.their_counts == 1).sum()
        return bool(2 * alone >= self._sizes.sum())

    @property
    def pairs_are_reliable(self) -> bool:
        """Whether nine in ten of the classes with one row from each table are no coincidence."""
        p, q = self._our_share, 1 - self._our_share
        twins = self.our_counts[self._sizes == 2]
        by_chance = (twins != 1).sum() * 2 * p * q / (p**2 + q**2)
        return self.tells_rows_apart and bool(10 * by_chance < (twins == 1).sum())

    def pairs(self, ties: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return the places of equal keys, each used once. With `ties`, in larger classes too."""
        ours = np.argsort(self.ours, kind="stable")
        classes = self.ours[ours]
        ranks = np.arange(len(ours)) - (np.cumsum(self.our_counts) - self.our_counts)[classes]
        found = (ranks < self.their_counts[classes]) & (ties | (self._sizes[classes] == 2))
        starts = (np.cumsum(self.their_counts) - self.their_counts)[classes]
        return ours[found], np.argsort(self.theirs, kind="stable")[(starts + ranks)[found]]


def mixed(values: np.ndarray, salt: int = 0) -> np.ndarray:
    """Spread integers over 64 bits (the finaliser of SplitMix64), so that sums of them differ."""
    x = values.astype(np.uint64) + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def combined(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Return one key a row. The order of the columns counts."""
    key = np.zeros(len(columns[0]), np.uint64)
    for place, column in enumerate(columns):
        key += mixed(column, place)
    return key


def twin_rate(columns: Sequence[np.ndarray]) -> float:
    """Estimate the chance that two patients are equal in all these columns.

    Where the table has no such twins, the pairs that differ in one column tell how near it comes.
    The figure for independent columns is the least that is assumed.
    """
    rows, key = len(columns[0]), combined(columns)
    equal = [_equal_pairs(column) + 1 / rows for column in columns]
    near = (_equal_pairs(key - mixed(c, place)) * equal[place] for place, c in enumerate(columns))
    return max(_equal_pairs(key), math.prod(equal), *near)


def exceeds(matches: int, expected: float) -> bool:
    """Whether a count is above twice the estimate and four standard errors of a Poisson count."""
    most = 2 * expected
    return matches > most + 4 * math.sqrt(most) + min(3, 100 * most)


def _equal_pairs(keys: np.ndarray) -> float:
    counts = np.unique(keys, return_counts=True)[1]
    return float((counts * (counts - 1)).sum() / max(len(keys) * (len(keys) - 1), 1))
