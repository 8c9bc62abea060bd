"""An empirical lower bound on the ε of the private models, which claim ε = 1.

    python -m benchmarks.dp_audit --out benchmarks/results/dp_audit.json

Each game runs a mechanism many times on two tables that differ by one patient, and guesses from the
output which one it was. (ε, δ)-privacy demands TPR ≤ e^ε · FPR + δ of any such guess, so confidence
limits on the two rates bound ε from below (Jagielski, Ullman and Oprea 2020). To show how large
a fault they find, the games are played again with the noise cut to a tenth, and with none.
"""

import argparse
import bisect
import json
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
from scipy.stats import beta

from gatekeeper.core.record import PrivacyBudget
from gatekeeper.core.schema import Column, Schema
from gatekeeper.synthesis.models.job import Job, Sample
from gatekeeper.synthesis.models.private import dp_wgan, noise, pate_gan, privbayes
from gatekeeper.synthesis.models.private.account import Account
from gatekeeper.synthesis.models.private.aim import mechanism as aim
from gatekeeper.synthesis.models.private.coded_table import CodedTable, Model
from gatekeeper.synthesis.models.private.noisy_histograms import Categories

BUDGET = PrivacyBudget(epsilon=1, delta=1e-6)
CONFIDENCE = 0.95
TRIALS = {1.0: 250, 0.1: 80, 0.0: 30}  # on each table, by the share of the noise that is left on
COLUMNS = 3
SCHEMA = Schema(
    columns=(Column(name="label", type="category"), Column(name="value", type="integer")),
    target="label",
    task="binary",
)

# Whether the patient is in the table → a score that should be higher if so.
Game = Callable[[bool], float]


@dataclass(frozen=True)
class Result:
    game: str
    noise: float
    trials: int
    true_positives: int
    false_positives: int
    epsilon_at_least: float


def training_game(model: Model, others: int, announced: int) -> Game:
    """The whole budget goes to the model, and one patient has labels that nobody else has."""
    outcome = Categories(("a",), np.ones(1))
    codings = (outcome, *[Categories(("a", "b"), np.ones(2))] * COLUMNS)
    job = Job(SCHEMA, pd.DataFrame(), np.empty(0), None, seed=0, effort="quick")

    def play(member: bool) -> float:
        levels = np.zeros((others + member, 1 + COLUMNS), dtype=np.int64)
        levels[others:, 1:] = 1
        cohort = CodedTable(levels, np.arange(len(levels)), codings, 0, 1, announced, announced)
        return float(model(cohort, Account(BUDGET), job, 4000).mean())

    return play


def measurements_game(member: bool) -> float:
    """AIM against an attacker who sees every noisy marginal, and weighs them by likelihood."""
    evidence, add = [], noise.add_to_counts

    def watched(counts: np.ndarray, sigma: float) -> np.ndarray:
        noisy = add(counts, sigma)
        evidence.append((noisy[-1] - 0.5) / sigma**2)  # the patient is alone, in the last cell
        return noisy

    with mock.patch.object(noise, "add_to_counts", watched):
        training_game(aim.fit_and_sample, others=0, announced=1)(member)
    return sum(evidence)


def domain_game(shows: Callable[[Sample], bool]) -> Game:
    """The patient joins an unusual group that is one short of showing in the domains."""

    def shown(unusual: int) -> bool:
        return shows(_end_to_end(unusual))

    with noise_scaled(0):
        needed = bisect.bisect_left(range(1000), True, key=shown)
    return lambda member: float(shown(needed - 1 + member))


GAMES: dict[str, Callable[[], Game]] = {
    "privbayes": lambda: training_game(privbayes.fit_and_sample, others=200, announced=200),
    "dp_wgan": lambda: training_game(dp_wgan.fit_and_sample, others=0, announced=4),
    "pate_gan": lambda: training_game(pate_gan.fit_and_sample, others=0, announced=2),
    "aim": lambda: training_game(aim.fit_and_sample, others=200, announced=200),
    "aim_measurements": lambda: measurements_game,
    "labels": lambda: domain_game(lambda s: "unusual" in s.domains["label"].categories),
    "bounds": lambda: domain_game(lambda s: (s.domains["value"].high or 0) > 1000),
    "row_count": lambda: lambda member: float(len(_end_to_end(int(member)).rows)),
}


def audit(name: str, noise_left: float, trials: int) -> Result:
    """Pick the threshold on some runs, and count its hits on fresh ones."""
    game = GAMES[name]()
    with short_training(), noise_scaled(noise_left):
        practice = [np.array([game(m) for _ in range(max(trials // 4, 5))]) for m in (False, True)]
        outside, inside = (np.array([game(m) for _ in range(trials)]) for m in (False, True))
    threshold = _best_threshold(*practice)
    hits, false_alarms = int((inside > threshold).sum()), int((outside > threshold).sum())
    bound = lower_bound(hits, false_alarms, trials)
    return Result(name, noise_left, trials, hits, false_alarms, round(bound, 3))


def lower_bound(hits: int, false_alarms: int, trials: int) -> float:
    """ε ≥ ln((TPR − δ) / FPR), and likewise for the misses, at the Clopper-Pearson limits."""
    tail = (1 - CONFIDENCE) / 2
    tpr = beta.ppf(tail, hits, trials - hits + 1) if hits else 0.0
    fpr = beta.isf(tail, false_alarms + 1, trials - false_alarms) if false_alarms < trials else 1.0
    ratios = [(tpr - BUDGET.delta) / fpr, (1 - fpr - BUDGET.delta) / (1 - tpr)]
    return math.log(max(1.0, *ratios))


@contextmanager
def noise_scaled(factor: float) -> Iterator[None]:
    """Weaken the noise behind the accountant's back. The product has no such switch."""
    counts, choose, normal = noise.add_to_counts, noise.choose, noise.normal
    weakened = {
        "add_to_counts": lambda values, sigma: counts(values, sigma * factor),
        "choose": lambda scores, scale: choose(scores, scale * factor),
        "normal": lambda size, sigma: normal(size, sigma * factor),
    }
    with mock.patch.multiple(noise, **weakened):
        yield


@contextmanager
def short_training() -> Iterator[None]:
    """The whole budget in a few steps. DP-WGAN samples each patient three times in four.

    AIM draws from its last refit: the final fit sees no real row, and takes a second to compile.
    """
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(dp_wgan.PLANS, quick=dp_wgan.Plan(12, 3)))
        stack.enter_context(mock.patch.dict(pate_gan.PLANS, quick=pate_gan.Plan(4, 16, 10)))
        yield


def _end_to_end(unusual: int) -> Sample:
    usual = 1000
    train = pd.DataFrame(
        {
            "label": ["usual"] * usual + ["unusual"] * unusual,
            "value": np.concatenate([np.arange(usual) % 30 + 32.0, np.arange(unusual) + 5000.0]),
        }
    )
    return privbayes.generate(Job(SCHEMA, train, np.arange(len(train)), None, 0, budget=BUDGET))


def _best_threshold(outside: np.ndarray, inside: np.ndarray) -> float:
    scores = np.unique(np.concatenate([outside, inside]))
    middles = (scores[1:] + scores[:-1]) / 2 if len(scores) > 1 else scores
    return float(max(middles, key=lambda cut: (inside > cut).mean() - (outside > cut).mean()))


def _save(out: Path, results: list[Result]) -> None:
    """The stored results of other games stay."""
    played = {result.game for result in results}
    stored = json.loads(out.read_text(encoding="utf-8"))["results"] if out.exists() else []
    document = {
        "version": 1,
        "claimed": BUDGET.model_dump(),
        "confidence": CONFIDENCE,
        "results": [*(r for r in stored if r["game"] not in played), *map(vars, results)],
    }
    out.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, required=True, help="where to write the results")
    parser.add_argument("--games", nargs="+", choices=GAMES, default=list(GAMES))
    options = parser.parse_args()
    torch.set_num_threads(1)
    results = []
    for name in options.games:
        for noise_left, trials in TRIALS.items():
            results.append(audit(name, noise_left, trials))
            print(results[-1], flush=True)
        _save(options.out, results)
    holds = all(r.epsilon_at_least <= BUDGET.epsilon for r in results if r.noise == 1)
    has_power = all(r.epsilon_at_least > BUDGET.epsilon for r in results if r.noise == 0)
    return 0 if holds and has_power else 1


if __name__ == "__main__":
    raise SystemExit(main())
