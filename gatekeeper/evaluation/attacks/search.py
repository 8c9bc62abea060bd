"""Exact nearest-neighbour search, for any likeness that is a sum over columns.

For a block of targets, each level of each column has a vector of scores. A row's likeness to the
whole block is then the sum of one vector a column, which the processor adds sixteen at a time.
Scores are whole numbers, so ties are exact and no sum depends on the order of its terms.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numba
import numpy as np

NOBODY = -1  # fills a list of neighbours that has run out
_BLOCK = 128
_FULL_SCORE = 32_000  # of all columns together, within 16 bits
_INDEX_BITS = 15
_CHUNK = 2**_INDEX_BITS


@dataclass(frozen=True, eq=False)
class Likeness:
    """By column, a table of `[row's level, target's level]` in steps of `unit`."""

    tables: tuple[np.ndarray, ...]
    unit: float

    @classmethod
    def of(cls, tables: Sequence[np.ndarray]) -> "Likeness":
        unit = (sum(float(table.max()) for table in tables) or 1) / _FULL_SCORE
        return cls(tuple((table / unit).astype(np.int16) for table in tables), unit)

    def by_column(self, targets: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Each column's share of the likeness between each target and the row beside it."""
        pairs = [table[rows[:, j], targets[:, j]] for j, table in enumerate(self.tables)]
        return np.array(pairs).T

    def paired(self, targets: np.ndarray, rows: np.ndarray) -> np.ndarray:
        total = np.zeros(len(targets), np.int32)
        for start in range(0, len(total), _CHUNK):  # which stays in the processor's cache
            part = slice(start, start + _CHUNK)
            for table, own, other in zip(self.tables, targets[part].T, rows[part].T, strict=True):
                total[part] += table.take(other.astype(np.intp) * table.shape[1] + own)
        return total

    def only(self, columns: Sequence[int]) -> "Likeness":
        return Likeness(tuple(self.tables[j] for j in columns), self.unit)


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Targets × k, best first. Of equally good rows the earlier one comes first."""

    scores: np.ndarray
    rows: np.ndarray


def nearest(
    likeness: Likeness,
    targets: np.ndarray,
    rows: np.ndarray,
    k: int,
    owners: tuple[np.ndarray, np.ndarray] | None = None,
) -> Neighbours:
    """Each target's k best rows. `owners`, of targets and rows, leaves a patient's own out."""
    padded = -(-len(targets) // _BLOCK) * _BLOCK
    scores = np.full((padded, k), -1, np.int16)
    found = np.full((padded, k), NOBODY, np.int32)
    target_owners, row_owners = np.full(padded, -1), np.full(len(rows), -2)
    if owners is not None:
        target_owners[: len(targets)], row_owners[:] = owners
    addresses = _addresses(likeness, rows)
    for block, vectors in _blocks(likeness, targets):
        _keep_best(
            vectors, addresses, target_owners[block], row_owners, scores[block], found[block]
        )
    return Neighbours(np.maximum(scores[: len(targets)], 0), found[: len(targets)])


def nearest_without(likeness: Likeness, targets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Targets × columns: the best row by all the other columns."""
    width = len(likeness.tables)
    addresses = _addresses(likeness, rows)
    winners = []
    for _, vectors in _blocks(likeness, targets):
        # With the row's number in the low bits, one maximum finds the score and its row.
        shifted = vectors.astype(np.int32) << _INDEX_BITS
        best = np.zeros((-(-len(rows) // _CHUNK), width, _BLOCK), np.int32)
        for chunk in range(len(best)):
            _best_without(shifted, addresses[chunk * _CHUNK : (chunk + 1) * _CHUNK], best[chunk])
        chunks = (best >> _INDEX_BITS).argmax(axis=0)
        within = np.take_along_axis(best, chunks[None], axis=0)[0] % _CHUNK
        winners.append((chunks * _CHUNK + _CHUNK - 1 - within).T)
    return np.concatenate(winners)[: len(targets)]


def _addresses(likeness: Likeness, rows: np.ndarray) -> np.ndarray:
    """Each cell's vector, padded to a multiple of four columns with one that is all zeros."""
    starts = np.cumsum([0, *(len(table) for table in likeness.tables)])
    width = rows.shape[1]
    addresses = np.full((len(rows), -(-width // 4) * 4), starts[-1], np.uint32)
    addresses[:, :width] = rows + starts[:-1]
    return addresses


def _blocks(likeness: Likeness, targets: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    starts = np.cumsum([0, *(len(table) for table in likeness.tables)])
    vectors = np.zeros((starts[-1] + 1, _BLOCK), np.int16)
    for start in range(0, len(targets), _BLOCK):
        block = np.resize(targets[start : start + _BLOCK], (_BLOCK, targets.shape[1]))
        for j, table in enumerate(likeness.tables):
            table.take(block[:, j], axis=1, out=vectors[starts[j] : starts[j + 1]], mode="clip")
        yield slice(start, start + _BLOCK), vectors


@numba.njit(cache=True)
def _keep_best(
    vectors: np.ndarray,
    addresses: np.ndarray,
    target_owners: np.ndarray,
    row_owners: np.ndarray,
    scores: np.ndarray,
    found: np.ndarray,
) -> None:
    total = np.empty(_BLOCK, np.int16)
    to_beat = np.empty(_BLOCK, np.int16)
    for t in range(_BLOCK):
        to_beat[t] = -1
    last = scores.shape[1] - 1
    for row in range(len(addresses)):
        for t in range(_BLOCK):
            total[t] = 0
        for j in range(0, addresses.shape[1], 4):
            a, b = addresses[row, j], addresses[row, j + 1]
            c, d = addresses[row, j + 2], addresses[row, j + 3]
            for t in range(_BLOCK):
                total[t] += vectors[a, t] + vectors[b, t] + vectors[c, t] + vectors[d, t]
        for group in range(0, _BLOCK, 16):
            beaten = False
            for t in range(16):
                beaten |= total[group + t] > to_beat[group + t]
            if not beaten:
                continue
            for t in range(group, group + 16):
                if total[t] > to_beat[t] and target_owners[t] != row_owners[row]:
                    place = last
                    while place > 0 and scores[t, place - 1] < total[t]:
                        scores[t, place] = scores[t, place - 1]
                        found[t, place] = found[t, place - 1]
                        place -= 1
                    scores[t, place] = total[t]
                    found[t, place] = row
                    to_beat[t] = scores[t, last]


@numba.njit(cache=True)
def _best_without(vectors: np.ndarray, addresses: np.ndarray, best: np.ndarray) -> None:
    total = np.empty(_BLOCK, np.int32)
    for row in range(len(addresses)):
        for t in range(_BLOCK):
            total[t] = _CHUNK - 1 - row
        for j in range(0, addresses.shape[1], 4):
            a, b = addresses[row, j], addresses[row, j + 1]
            c, d = addresses[row, j + 2], addresses[row, j + 3]
            for t in range(_BLOCK):
                total[t] += vectors[a, t] + vectors[b, t] + vectors[c, t] + vectors[d, t]
        for j in range(len(best)):
            a = addresses[row, j]
            for t in range(_BLOCK):
                best[j, t] = max(best[j, t], np.int32(total[t] - vectors[a, t]))
