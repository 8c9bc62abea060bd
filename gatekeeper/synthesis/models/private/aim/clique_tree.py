"""The junction tree of a set of marginals, with all its cells laid out in one vector.

Nothing here sees a real row.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

Marginal = tuple[int, ...]  # a table of counts over the columns at these places, ascending

TINY = 1e-300


@dataclass(frozen=True)
class Node:
    columns: Marginal
    cells: slice  # its place in the vector
    parent: slice | None
    shared: Marginal  # the columns that it has in common with its parent
    # For each of its own cells, and each of its parent's: the state of the shared columns.
    own_states: np.ndarray
    parent_states: np.ndarray


class CliqueTree:
    def __init__(self, widths: Sequence[int], marginals: Collection[Marginal]) -> None:
        self.widths = widths
        self.nodes: list[Node] = []  # each after its parent
        self.size = 0
        for columns, above in _cliques(eliminate(widths, marginals)[0]):
            cells = slice(self.size, self.size + cells_in(widths, columns))
            self.size = cells.stop
            parent = None if above is None else self.nodes[above]
            outer = parent.columns if parent else ()
            shared = tuple(column for column in columns if column in outer)
            states = self.states(columns, shared), self.states(outer, shared)
            self.nodes.append(
                Node(columns, cells, parent.cells if parent else None, shared, *states)
            )

    def holder(self, marginal: Marginal) -> Node:
        """The smallest node that has all these columns."""
        holders = (node for node in self.nodes if set(marginal) <= set(node.columns))
        return min(holders, key=lambda node: len(node.own_states))

    def states(self, columns: Marginal, part: Marginal) -> np.ndarray:
        """For each cell of the table over `columns`, its cell in the table over `part`."""
        shape = [self.widths[column] if column in part else 1 for column in columns]
        numbered = np.arange(math.prod(shape)).reshape(shape)
        return np.broadcast_to(numbered, [self.widths[column] for column in columns]).ravel()

    def chances(self, potentials: np.ndarray) -> np.ndarray:
        """Each node's distribution, from log-potentials, by passing messages up and then down."""
        logs, chances = potentials.copy(), np.empty(self.size)
        for node in reversed(self.nodes):
            own = np.exp(logs[node.cells] - logs[node.cells].max()) + TINY
            message = np.bincount(node.own_states, own)
            chances[node.cells] = own / message[node.own_states]
            if node.parent:
                logs[node.parent] += np.log(message)[node.parent_states]
        for node in self.nodes:
            if node.parent:
                message = np.bincount(node.parent_states, chances[node.parent])
                chances[node.cells] *= message[node.own_states]
        return chances

    def draw(self, chances: np.ndarray, rows: int, rng: np.random.Generator) -> np.ndarray:
        """Rows of levels. Those in one state share out its cells by randomised rounding."""
        levels = np.zeros((rows, len(self.widths)), dtype=np.int64, order="F")
        for node in self.nodes:
            states = cell_of(levels, self.widths, node.shared)
            counts = np.bincount(states, minlength=cells_in(self.widths, node.shared))
            cells = np.argsort(node.own_states, kind="stable").reshape(len(counts), -1)
            running = np.cumsum(chances[node.cells][cells] + TINY, axis=1)
            ends = np.floor(
                running / running[:, -1:] * counts[:, None] + rng.random((len(counts), 1))
            )
            shares = np.diff(np.minimum(ends, counts[:, None]), prepend=0).astype(np.int64)
            drawn = np.empty(rows, dtype=np.int64)
            drawn[np.argsort(states + rng.random(rows) / 2)] = np.repeat(cells, shares.ravel())
            shape = [self.widths[column] for column in node.columns]
            for column, values in zip(node.columns, np.unravel_index(drawn, shape), strict=True):
                levels[:, column] = values
        return levels


def cells_in(widths: Sequence[int], marginal: Collection[int]) -> int:
    return math.prod(widths[column] for column in marginal)


def cell_of(levels: np.ndarray, widths: Sequence[int], marginal: Marginal) -> np.ndarray:
    cells = np.zeros(len(levels), dtype=np.int64)
    for column in marginal:
        cells *= widths[column]
        cells += levels[:, column]
    return cells


def tabulate(levels: np.ndarray, widths: Sequence[int], marginal: Marginal) -> np.ndarray:
    return np.bincount(cell_of(levels, widths, marginal), minlength=cells_in(widths, marginal))


def _cliques(neighbours: dict[int, set[int]]) -> list[tuple[Marginal, int | None]]:
    """Return the maximal cliques of an elimination, each with the place of its parent.

    A column's neighbours all lie in the clique of the one among them that is eliminated first.
    """
    cliques: list[tuple[set[int], int | None]] = []
    turn, home = {column: place for place, column in enumerate(neighbours)}, dict[int, int]()
    for column, near in reversed(neighbours.items()):
        above = home[min(near, key=turn.__getitem__)] if near else None
        if above is not None and cliques[above][0] == near:
            cliques[above][0].add(column)
            home[column] = above
        else:
            home[column] = len(cliques)
            cliques.append((near | {column}, above))
    return [(tuple(sorted(columns)), above) for columns, above in cliques]


def eliminate(
    widths: Sequence[int], marginals: Collection[Marginal]
) -> tuple[dict[int, set[int]], int]:
    """Eliminate the columns, smallest table first.

    Return each in turn with its neighbours at that time, and the cells of the tree that they give.
    """
    around = {column: {column} for column in range(len(widths))}
    for marginal in marginals:
        for column in marginal:
            around[column].update(marginal)
    sizes = {column: cells_in(widths, near) for column, near in around.items()}
    neighbours: dict[int, set[int]] = {}
    cells = 0
    while sizes:
        column = min(sizes, key=sizes.__getitem__)
        clique, size = around.pop(column), sizes.pop(column)
        cells += 0 if clique in neighbours.values() else size  # part of an earlier table
        neighbours[column] = clique - {column}
        for other in neighbours[column]:
            around[other] = (around[other] | clique) - {column}
            sizes[other] = cells_in(widths, around[other])
    return neighbours, cells
