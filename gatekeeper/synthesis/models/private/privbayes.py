"""PrivBayes (Zhang et al. 2017): a Bayesian network with a private structure and noisy tables.

As in the paper, the network grows one column at a time by the exponential mechanism on the score R,
a table may be only as large as its noise allows, and a parent can enter with its levels merged. The
noise is Gaussian instead of Laplace, because it composes more tightly. The target is the root.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gatekeeper.synthesis.models.job import Job, Sample
from gatekeeper.synthesis.models.private.account import Account, sigma_for
from gatekeeper.synthesis.models.private.coded_table import CodedTable, synthesise

STRUCTURE_SHARE = 0.3  # the paper's β
USEFULNESS = 3  # the paper's θ: a cell's mean count is at least so many times its noise
LARGEST_TABLE = 2000
MERGED_LEVELS = 4
PARTNERS = {"quick": 0, "standard": 2, "full": 6}  # further columns tried beside a new parent


@dataclass(frozen=True, order=True)
class Parent:
    column: int
    merged: bool


@dataclass(frozen=True)
class Family:
    child: int
    parents: tuple[Parent, ...]


class Tables:
    """Counts a family's rows, real or synthetic, by its parents' joint state."""

    def __init__(self, cohort: CodedTable) -> None:
        self.widths = [len(coding.weights) for coding in cohort.codings]
        self._groups = [coding.groups(MERGED_LEVELS) for coding in cohort.codings]

    def states(self, parents: tuple[Parent, ...]) -> int:
        return math.prod(map(self._width, parents))

    def size(self, family: Family) -> int:
        return self.states(family.parents) * self.widths[family.child]

    def state(self, levels: np.ndarray, parents: tuple[Parent, ...]) -> np.ndarray:
        state = np.zeros(len(levels), dtype=np.int64)
        for parent in parents:
            own = levels[:, parent.column]
            state *= self._width(parent)
            state += self._groups[parent.column][own] if parent.merged else own
        return state

    def count(self, levels: np.ndarray, family: Family, state: np.ndarray) -> np.ndarray:
        width = self.widths[family.child]
        cells = state * width + levels[:, family.child]
        return np.bincount(cells, minlength=self.size(family)).reshape(-1, width)

    def forms(self, columns: set[int]) -> Iterator[tuple[Parent, ...]]:
        """These columns as parents, each whole and, if it is wide, merged."""
        options = [
            [Parent(column, merged) for merged in {False, self.widths[column] > MERGED_LEVELS}]
            for column in sorted(columns)
        ]
        return itertools.product(*options)

    def _width(self, parent: Parent) -> int:
        if parent.merged:
            return int(self._groups[parent.column].max()) + 1
        return self.widths[parent.column]


def generate(job: Job) -> Sample:
    return synthesise(job, fit_and_sample)


def fit_and_sample(cohort: CodedTable, account: Account, job: Job, rows: int) -> np.ndarray:
    rng = np.random.default_rng(job.seed)
    tables = Tables(cohort)
    real = np.asfortranarray(cohort.levels)
    columns = len(cohort.codings)
    structure_rho = STRUCTURE_SHARE * account.left if columns > 1 else 0
    table_rho = (account.left - structure_rho) / columns
    sigma = sigma_for(table_rho, cohort.rows_per_patient)
    largest = min(cohort.noisy_rows / (USEFULNESS * sigma), LARGEST_TABLE)

    network = [Family(cohort.target, ())]
    scores = {Family(child, ()): 0.0 for child in range(columns) if child != cohort.target}
    while scores:
        children = sorted({family.child for family in scores})
        for parents in _new_parent_sets(network, tables, PARTNERS[job.effort], rng):
            families = [Family(child, parents) for child in children]
            families = [family for family in families if tables.size(family) <= largest]
            state = tables.state(real, parents) if families else np.empty(0)
            for family in families:
                # A larger table must be worth the noise that its further cells will carry.
                further = tables.size(family) - tables.widths[family.child]
                cost = further * sigma / math.sqrt(2 * math.pi)
                scores[family] = dependence(tables.count(real, family, state)) - cost
        pick = account.choose(
            np.array(list(scores.values())),
            structure_rho / (columns - 1),
            sensitivity=2 * cohort.rows_per_patient,
        )
        network.append(list(scores)[pick])
        scores = {f: score for f, score in scores.items() if f.child != network[-1].child}

    levels = np.zeros((rows, columns), dtype=np.int64)
    for family in network:
        counts = tables.count(real, family, tables.state(real, family.parents))
        noisy = account.count(counts, table_rho, cohort.rows_per_patient)
        chances = _conditional(noisy, cohort.noisy_rows, sigma)
        cumulative = np.cumsum(chances, axis=1)[:, :-1]
        state = tables.state(levels, family.parents)
        levels[:, family.child] = (rng.random((rows, 1)) >= cumulative[state]).sum(axis=1)
    return levels


def dependence(counts: np.ndarray) -> float:
    """R, in rows: half the L1 distance from the table to the product of its margins.

    Adding a row moves the table by 1 and the product by under 3, so R moves by under 2.
    """
    independent = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1)
    return float(np.abs(counts - independent).sum() / 2)


def _new_parent_sets(
    network: list[Family], tables: Tables, partners: int, rng: np.random.Generator
) -> list[tuple[Parent, ...]]:
    """Parent sets around the newest column. They depend on no row, only on earlier choices."""
    newest, root = network[-1], network[0].child
    earlier = [family.child for family in network[1:-1]]
    beside = [parent.column for parent in newest.parents]
    beside += rng.permutation(earlier)[:partners].tolist()
    sets = [{newest.child}, *({newest.child, other} for other in beside)]
    sets += [columns | {root} for columns in sets]
    return sorted({parents for columns in sets for parents in tables.forms(columns)})


def _conditional(noisy: np.ndarray, rows: int, sigma: float) -> np.ndarray:
    """The child's chances in each state of its parents.

    Merely cutting off negative counts would inflate every rare level, so the table is projected
    onto those with the right total. A state that is mostly noise leans on the child's margin.
    """
    margin = _project(noisy.sum(axis=0), rows) / rows
    table = _project(noisy.ravel(), rows).reshape(noisy.shape) + sigma * margin / 2
    return table / table.sum(axis=1, keepdims=True)


def _project(noisy: np.ndarray, total: int) -> np.ndarray:
    """The nearest non-negative counts with this total (Duchi et al. 2008)."""
    descending = np.sort(noisy)[::-1]
    shifts = (np.cumsum(descending) - total) / np.arange(1, len(noisy) + 1)
    return np.maximum(noisy - shifts[descending > shifts][-1], 0)
