"""The tracing attacker reaches the AUC that theory gives someone who knows the population."""

from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest

from gatekeeper.cohort.cohort import Cohort
from gatekeeper.core.schema import Column, Schema
from gatekeeper.evaluation.attacks.references import Scored, reference_attacks
from gatekeeper.evaluation.attacks.tracing import tracing_scores
from gatekeeper.evaluation.intervals import auc
from gatekeeper.evaluation.rehearsal import measure_trial
from gatekeeper.evaluation.trial import Split, Trial

SCHEMA = Schema(columns=[Column(name=f"x{number}", type="number") for number in range(20)])
PATIENTS, FIGURES = 3000, 200
MEMBER = np.arange(PATIENTS) % 5 > 0


def cohort(seed):
    numbers = np.random.default_rng(seed).normal(size=(PATIENTS, len(SCHEMA.names)))
    return Cohort.flat(SCHEMA, pd.DataFrame(numbers, columns=SCHEMA.names))


def traced(seed, *, steered, attacked=PATIENTS, figures=FIGURES):
    """The members themselves meet every figure exactly."""
    settings = {"schema": SCHEMA, "smallest_cell": 5, "seed": 0, "scratch": Path()}
    split = Split(cohort=cohort(seed), held_out=~MEMBER, **settings)
    file = split.members if steered else cohort(100 + seed)
    return tracing_scores(Trial(split=split, synthetic=file, figures=figures), np.arange(attacked))


@pytest.mark.parametrize("attacked", [PATIENTS, PATIENTS // 2])
@pytest.mark.parametrize("steered", [True, False])
def test_exact_figures_give_away_what_theory_says_and_fresh_patients_nothing(steered, attacked):
    found = [
        auc(traced(seed, steered=steered, attacked=attacked)[0], MEMBER[:attacked]).value
        for seed in range(4)
    ]
    expected = NormalDist().cdf(np.sqrt(steered * FIGURES / (2 * MEMBER.sum())))
    assert np.mean(found) == pytest.approx(expected, abs=0.018)


def test_it_counts_among_the_membership_attacks_only_where_figures_were_aimed_at():
    assert traced(0, steered=True, figures=0) is None
    noise = np.random.default_rng(0).normal(size=(9, PATIENTS))
    halves = [Scored(np.arange(PATIENTS) % 2 == side, *noise[side::3]) for side in (0, 1)]
    found = reference_attacks(Scored(MEMBER, *noise[2::3], traced(0, steered=True)), halves, [])
    assert found["tracing"].value > found["informed_tracing"].value > found["informed"].value


def test_exact_histograms_give_their_patients_away_without_any_copied_row():
    settings = {"schema": SCHEMA, "smallest_cell": 5, "seed": 0, "scratch": Path()}
    first, rng = Split(cohort=cohort(0), held_out=~MEMBER, **settings), np.random.default_rng(0)

    def scored(held_out):
        split = first.holding_out(held_out, 0.05)
        shuffled = Cohort.flat(SCHEMA, split.train.apply(rng.permutation))
        return measure_trial(Trial(split=split, synthetic=shuffled), first).scored

    halves = [scored(np.arange(PATIENTS) % 2 == side) for side in (0, 1)]
    found = reference_attacks(scored(~MEMBER), halves, [])
    assert found["informed_histograms"].value > 0.7 > 0.6 > found["informed"].value
