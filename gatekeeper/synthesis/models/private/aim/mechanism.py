"""AIM's rounds: select the marginal that the model gets most wrong, measure it, and refit.

This is the paper's algorithm with its budget annealing, started from the target's pairs as well as
the single columns. The model's side of a marginal's error is counted in rows drawn from the model,
which is cheaper than exact inference and as private.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations

import numpy as np

from gatekeeper.synthesis.models.job import Job, Sample
from gatekeeper.synthesis.models.private.account import Account, sigma_for
from gatekeeper.synthesis.models.private.aim.clique_tree import (
    Marginal,
    cells_in,
    eliminate,
    tabulate,
)
from gatekeeper.synthesis.models.private.aim.estimate import Estimate
from gatekeeper.synthesis.models.private.coded_table import CodedTable, synthesise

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
    """Return the marginals to get right. They follow from the request alone, never from a row.

    Its groups have equal total weight: the pairs, the target's triples, and each analysis's own.
    """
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


MEASURE_SHARE = 0.9  # the paper's α; the rest of a round's budget selects
ROUNDS_A_COLUMN = 8  # T = 8 d; the paper's 16 d starts with more noise than most cohorts can bear
MOST_FOR_COLUMNS = 0.6  # of the budget, for the single columns of a very wide table
TARGET_SHARE = 0.3  # of the budget, for the target with each other column
MEAN_NOISE = math.sqrt(2 / math.pi)  # E|N(0, 1)|
MODEL_ROWS = (5_000, 40_000)  # drawn from the model in each round


@dataclass(frozen=True)
class Plan:
    rounds: int  # at most, after the one-way marginals
    cells: int  # of the model, at most
    refit_steps: int
    final_steps: int


PLANS = {
    "quick": Plan(100, 10_000, 25, 50),
    "standard": Plan(160, 30_000, 40, 100),
    "full": Plan(10_000, 1_000_000, 200, 2000),
}


def generate(job: Job) -> Sample:
    return synthesise(job, fit_and_sample)


def fit_and_sample(cohort: CodedTable, account: Account, job: Job, rows: int) -> np.ndarray:
    rng, plan = np.random.default_rng(job.seed), PLANS[job.effort]
    weights = candidates(len(cohort.codings), cohort.target, cohort.analyses, rng)
    estimate = measure_adaptively(cohort, weights, account, plan, rng)
    estimate.refit(plan.final_steps)
    return estimate.tree.draw(estimate.chances, rows, rng)


def measure_adaptively(
    cohort: CodedTable,
    weights: dict[Marginal, float],
    account: Account,
    plan: Plan,
    rng: np.random.Generator,
) -> Estimate:
    """Spend the whole account on noisy marginals. No other step of AIM reads a real row."""
    widths = [len(coding.weights) for coding in cohort.codings]
    levels, most = np.asfortranarray(cohort.levels), cohort.rows_per_patient
    budget, estimate = account.left, Estimate(widths)
    rho = budget / min(ROUNDS_A_COLUMN * len(widths), len(widths) + plan.rounds)

    @cache
    def real(marginal: Marginal) -> np.ndarray:
        return tabulate(levels, widths, marginal)

    def measure(marginal: Marginal, rho: float, before: np.ndarray | None = None) -> None:
        noisy = account.count(real(marginal), rho, most)
        estimate.add(marginal, noisy, sigma_for(rho, most), before)

    for column in range(len(widths)):
        measure((column,), min(MEASURE_SHARE * rho, MOST_FOR_COLUMNS * budget / len(widths)))
    estimate.refit(plan.refit_steps)

    if with_target := _with_target(cohort.target, widths, plan.cells):
        for pair in with_target:
            first, second = (estimate.expected((column,)) for column in pair)
            independent = np.outer(first, second).ravel() / estimate.total
            measure(pair, TARGET_SHARE * budget / len(widths), independent)
        estimate.refit(plan.refit_steps)

    last = False
    while not last:
        if last := account.left <= 2 * rho:
            rho = account.left
        noise = MEAN_NOISE * sigma_for(MEASURE_SHARE * rho, most)  # on one cell
        most_cells = plan.cells * (1 - (account.left - rho) / budget)
        drawn = estimate.tree.draw(
            estimate.chances, int(np.clip(2 * estimate.total, *MODEL_ROWS)), rng
        )
        scale = estimate.total / len(drawn)
        # Two tables of counts differ by at most twice their total, so a larger one is all noise.
        largest = min(most_cells, 2 * estimate.total / noise)
        options = [r for r in weights if len(r) == 1 or cells_in(widths, r) <= largest]
        errors = [np.abs(real(r) - scale * tabulate(drawn, widths, r)).sum() for r in options]
        sizes = np.array([cells_in(widths, r) for r in options])
        importance = np.array([weights[r] for r in options])
        place = account.choose(
            importance * (errors - noise * sizes),
            (1 - MEASURE_SHARE) * rho,
            sensitivity=most * importance.max(),
            allowed=partial(_fits, options, estimate, most_cells),
        )
        chosen = options[place]
        before = scale * tabulate(drawn, widths, chosen)
        measure(chosen, MEASURE_SHARE * rho, before)
        estimate.refit(plan.refit_steps)
        if np.abs(estimate.expected(chosen) - before).sum() <= noise * sizes[place]:
            rho *= 4  # it taught the model less than its noise, so halve σ and double ε
    return estimate


def _fits(options: list[Marginal], estimate: Estimate, most_cells: float, place: int) -> bool:
    """Whether the model stays within so many cells with this marginal, or does not grow at all."""
    _, size = eliminate(estimate.tree.widths, [*estimate.measured, options[place]])
    return size <= most_cells or any(set(options[place]) <= set(r) for r in estimate.measured)


def _with_target(target: int, widths: list[int], cells: int) -> list[Marginal]:
    """The target's pairs, as far as they fit into their share of the model."""
    pairs = [(min(c, target), max(c, target)) for c in range(len(widths)) if c != target]
    return [pair for pair in pairs if cells_in(widths, pair) <= TARGET_SHARE * cells / len(pairs)]
