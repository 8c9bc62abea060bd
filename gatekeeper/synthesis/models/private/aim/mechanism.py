"""AIM's rounds: select the marginal that the model gets most wrong, measure it, and refit.

This is the paper's algorithm with its budget annealing, started from the target's pairs as well as
the single columns. The model's side of a marginal's error is counted in rows drawn from the model,
which is cheaper than exact inference and as private.
"""

import math
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from gatekeeper.synthesis.models.job import Job, Sample
from gatekeeper.synthesis.models.private.account import Account, sigma_for
from gatekeeper.synthesis.models.private.aim import workload
from gatekeeper.synthesis.models.private.aim.clique_tree import cells_in, eliminate, tabulate
from gatekeeper.synthesis.models.private.aim.estimate import Estimate
from gatekeeper.synthesis.models.private.aim.workload import Marginal
from gatekeeper.synthesis.models.private.coded_table import CodedTable, synthesise

MEASURE_SHARE = 0.9  # the paper's α; the rest of a round's budget selects
ROUNDS_A_COLUMN = 8  # T = 8 d; the paper's 16 d starts with more noise than most cohorts can bear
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
    weights = workload.candidates(len(cohort.codings), cohort.target, cohort.analyses, rng)
    estimate = measure_adaptively(cohort, weights, account, plan, rng)
    estimate.finish(plan.final_steps)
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
        measure((column,), MEASURE_SHARE * rho)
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
        room = plan.cells * (1 - (account.left - rho) / budget)
        drawn = estimate.tree.draw(
            estimate.chances, int(np.clip(2 * estimate.total, *MODEL_ROWS)), rng
        )
        scale = estimate.total / len(drawn)
        # Two tables of counts differ by at most twice their total, so a larger one is all noise.
        largest = min(room, 2 * estimate.total / noise)
        options = [r for r in weights if len(r) == 1 or cells_in(widths, r) <= largest]
        errors = [np.abs(real(r) - scale * tabulate(drawn, widths, r)).sum() for r in options]
        sizes = np.array([cells_in(widths, r) for r in options])
        importance = np.array([weights[r] for r in options])
        place = account.choose(
            importance * (errors - noise * sizes),
            (1 - MEASURE_SHARE) * rho,
            sensitivity=most * importance.max(),
            allowed=partial(_fits, options, estimate, room),
        )
        chosen = options[place]
        before = scale * tabulate(drawn, widths, chosen)
        measure(chosen, MEASURE_SHARE * rho, before)
        estimate.refit(plan.refit_steps)
        if np.abs(estimate.expected(chosen) - before).sum() <= noise * sizes[place]:
            rho *= 4  # it taught the model less than its noise, so halve σ and double ε
    return estimate


def _fits(options: list[Marginal], estimate: Estimate, room: float, place: int) -> bool:
    """Whether the model stays within its room with this marginal, or does not grow at all."""
    _, cells = eliminate(estimate.tree.widths, [*estimate.measured, options[place]])
    return cells <= room or any(set(options[place]) <= set(r) for r in estimate.measured)


def _with_target(target: int, widths: list[int], cells: int) -> list[Marginal]:
    """The target's pairs, as far as they fit into their share of the model."""
    pairs = [(min(c, target), max(c, target)) for c in range(len(widths)) if c != target]
    return [pair for pair in pairs if cells_in(widths, pair) <= TARGET_SHARE * cells / len(pairs)]
