import numpy as np
import pandas as pd
import pytest

from gatekeeper.cohort.cohort import Cohort
from gatekeeper.core.clinical_rules import Combination
from gatekeeper.core.record import PrivacyBudget
from gatekeeper.core.request import Request
from gatekeeper.evaluation.metrics.agreement import (
    analysis_results,
    estimate_agreement,
    estimates_finding,
)
from gatekeeper.evaluation.metrics.usefulness.shrinkage import shrinkage
from gatekeeper.synthesis import steering as keeping_effects
from gatekeeper.synthesis.models.job import Sample
from gatekeeper.synthesis.recipe import Recipe
from gatekeeper.synthesis.synthesise import TrainingSet, synthesise
from tests.analyses.trial import COX, LINEAR, LOGISTIC, schema_of, simulated, trial

ROWS = simulated(300, 0)
ALL = (COX, LINEAR, LOGISTIC)
RULE = Combination(column="treated", given="trial arm", values={0: 0, 1: 1, 2: 1})


def generate(job):
    """A model that halves every effect, and breaks the clinical rule."""
    rows = simulated(job.rows or 300, job.seed + 1, strength=0.5)
    return Sample(rows.assign(treated=rows["treated"].to_numpy()[::-1]), domains={})


def made(*analyses, module="tests.analyses.test_keeping_effects", train=ROWS, **recipe):
    request = Request.model_construct(rules=(RULE,))
    training = TrainingSet(
        Cohort.flat(schema_of(train, *analyses), train, np.arange(len(train)), request.rules), 5
    )
    recipe = Recipe(name="m", model="m", title="m", module=module, effort="quick", **recipe)
    return synthesise(recipe, training, 0)


@pytest.mark.parametrize("rows", [100, 300, 3000])
def test_analyses_that_share_columns_are_all_kept_after_the_rules(rows):
    synthetic = made(*ALL, rows=rows)
    assert len(synthetic.rows) == rows and synthetic.rule_breaks == 0
    kept = trial(ROWS, synthetic.rows, *ALL)
    assert estimates_finding(kept).value < 0.2
    for result in analysis_results(kept):
        assert result.error_factor == pytest.approx(max(np.sqrt(rows / 300), 1), rel=0.2)
    plain = trial(ROWS, made(rows=rows).rows, *ALL)
    assert estimates_finding(plain).value > 1
    assert estimate_agreement(kept).score > 0.95 > 0.8 > estimate_agreement(plain).score


def test_rows_are_only_chosen_and_always_the_same():
    drawn = simulated(2300, 1, strength=0.5).assign(number=np.arange(2300))
    real = keeping_effects.real_fits(schema_of(ROWS, COX), ROWS, np.arange(300), 5)
    chosen = keeping_effects.choose_rows(drawn, 300, real, 0)
    assert chosen["number"].is_unique
    pd.testing.assert_frame_equal(chosen, drawn.iloc[chosen["number"]].reset_index(drop=True))
    pd.testing.assert_frame_equal(chosen, keeping_effects.choose_rows(drawn, 300, real, 0))


@pytest.mark.parametrize("spoilt", [{"died": 0.0}, {"trial arm": 1.0}, {"age": np.nan}])
def test_rows_that_cannot_give_the_effect_are_left_for_the_gate(spoilt):
    real = keeping_effects.real_fits(schema_of(ROWS, COX), ROWS, np.arange(300), 5)
    chosen = keeping_effects.choose_rows(simulated(2300, 1).assign(**spoilt), 300, real, 0)
    assert len(chosen) == 300
    assert estimates_finding(trial(ROWS, chosen, COX)).value > 1


def test_a_private_file_owes_nothing_to_the_real_estimates():
    budget = PrivacyBudget(epsilon=1, delta=1e-6)
    first, second = (made(*ALL, budget=budget, train=simulated(300, seed)).rows for seed in (0, 5))
    pd.testing.assert_frame_equal(first, second)


def test_shrinkage_is_measured_and_boosted_has_little():
    train = simulated(1500, 0)
    halved = shrinkage(trial(train, simulated(20_000, 1, strength=0.5)))[0]
    assert not halved.strong and halved.median == pytest.approx(0.5, abs=0.12)
    rows = made(module="gatekeeper.synthesis.models.boosted", train=train, rows=6000).rows
    assert shrinkage(trial(train, rows))[0].median > 0.9
