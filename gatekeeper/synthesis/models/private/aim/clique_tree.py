"""The junction tree of a set of marginals, with all its cells laid out in one vector.

Nothing here sees a real row.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import networkx as nx
import numpy as np
from mbi import Domain, junction_tree

from gatekeeper.synthesis.models.private.aim.workload import Marginal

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
        self.domain = Domain(tuple(range(len(widths))), tuple(widths))
        order, _ = eliminate(widths, marginals)
        self.graph, _ = junction_tree.make_junction_tree(self.domain, marginals, order)
        parents = nx.dfs_predecessors(self.graph)
        places: dict[Marginal, slice] = {}
        self.nodes: list[Node] = []  # each after its parent
        self.size = 0
        for columns in nx.dfs_preorder_nodes(self.graph):
            places[columns] = slice(self.size, self.size + cells_in(widths, columns))
            self.size = places[columns].stop
            parent = parents.get(columns, ())
            shared = tuple(column for column in columns if column in parent)
            states = self.states(columns, shared), self.states(parent, shared)
            self.nodes.append(Node(columns, places[columns], places.get(parent), shared, *states))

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


def eliminate(widths: Sequence[int], marginals: Collection[Marginal]) -> tuple[list[int], int]:
    """An elimination order, smallest table first, and the cells of the tree that it gives."""
    around = {column: {column} for column in range(len(widths))}
    for marginal in marginals:
        for column in marginal:
            around[column].update(marginal)
    sizes = {column: cells_in(widths, near) for column, near in around.items()}
    order, cells, remainders = [], 0, []
    while sizes:
        column = min(sizes, key=sizes.__getitem__)
        clique, size = around.pop(column), sizes.pop(column)
        order.append(column)
        cells += 0 if clique in remainders else size  # part of an earlier table
        remainders.append(clique - {column})
        for other in remainders[-1]:
            around[other] = (around[other] | clique) - {column}
            sizes[other] = cells_in(widths, around[other])
    return order, cells
