from unittest import mock

import numpy as np
import pandas as pd
import pytest

from benchmarks.solvers import skewed
from gatekeeper.analyses.figures import aimed_at
from gatekeeper.core.clinical_rules import Combination
from gatekeeper.core.record import PrivacyBudget
from gatekeeper.evaluation.metrics.agreement import (
    analysis_results,
    estimate_agreement,
    estimates_finding,
)
from gatekeeper.synthesis.models.catalogue import CATALOGUE, Generator
from gatekeeper.synthesis.models.job import Sample
from gatekeeper.synthesis.recipe import Recipe
from gatekeeper.synthesis.steering import choose
from gatekeeper.synthesis.synthesise import TrainingSet, synthesise
from tests.analyses.trial import COX, LINEAR, LOGISTIC, cohort_of, declared, simulated, trial

ROWS = simulated(300, 0)
ALL = (COX, LINEAR, LOGISTIC)
RULE = Combination(column="treated", given="trial arm", values={0: 0, 1: 1, 2: 1})


def generate(job):
    """A model that halves every effect, and breaks the clinical rule."""
    rows = simulated(job.rows or 300, job.seed + 1, strength=0.5)
    return Sample(rows.assign(treated=rows["treated"].to_numpy()[::-1]), domains={})


def made(*analyses, train=ROWS, **recipe):
    training = TrainingSet(cohort_of(train, *analyses, rules=(RULE,)), 5)
    recipe = Recipe(name="m", model="m", title="m", effort="quick", **recipe)
    with mock.patch.dict(CATALOGUE, m=Generator("m", "m", generate, (1, 1, 1))):
        return synthesise(recipe, training, 0)


@pytest.mark.parametrize("rows", [100, 300, 3000])
def test_analyses_that_share_columns_are_all_kept_after_the_rules(rows):
    synthetic = made(*ALL, rows=rows)
    assert synthetic.cohort.patient_count == rows and synthetic.rule_breaks == 0
    kept = trial(ROWS, synthetic.cohort.records, *ALL)
    assert estimates_finding(kept).value < 0.2
    for result in analysis_results(kept):
        assert result.error_factor == pytest.approx(max(np.sqrt(rows / 300), 1), rel=0.2)
    plain = trial(ROWS, made(rows=rows).cohort.records, *ALL)
    assert estimates_finding(plain).value > 1
    assert estimate_agreement(kept).score > 0.95 > 0.8 > estimate_agreement(plain).score


@pytest.mark.parametrize(
    "formula",
    [
        "linear: change ~ treated * sex + I(age**2) + bs(d.time, df=4)",
        "poisson: died ~ trial arm + age + offset(log(d.time))",
        "cox: d.time, died ~ treated + cr(age, df=3) + strata(sex)",
        "km: d.time, died ~ trial arm",
    ],
)
def test_every_kind_of_term_is_kept(formula):
    rows = made(declared(formula), figures=30).cohort.records
    assert estimates_finding(trial(ROWS, rows, declared(formula))).value < 0.3


def test_a_skewed_covariate_is_kept_although_its_extremes_are_capped():
    real, analysis = skewed(4, 1500), declared("cox: weeks, died ~ treated + age + marker")
    recipe = Recipe(name="m", model="boosted", title="m")
    training = TrainingSet(cohort_of(real, analysis), 5)
    rows = synthesise(recipe.model_copy(update={"effort": "quick"}), training, 0).cohort.records
    assert estimates_finding(trial(real, rows, analysis)).value < 0.3


def test_the_same_patients_are_chosen_each_time():
    drawn, aims = cohort_of(simulated(2300, 1, strength=0.5)), aimed_at(cohort_of(ROWS, COX), 5, 20)
    chosen = choose(drawn, 300, aims, 0)
    assert len(set(chosen)) == 300 and np.array_equal(chosen, choose(drawn, 300, aims, 0))


@pytest.mark.parametrize("spoilt", [{"died": 0.0}, {"trial arm": 1.0}, {"age": np.nan}])
def test_rows_that_cannot_give_the_effect_are_left_for_the_gate(spoilt):
    drawn = simulated(2300, 1).assign(**spoilt)
    chosen = choose(cohort_of(drawn), 300, aimed_at(cohort_of(ROWS, COX), 5, 20), 0)
    assert len(chosen) == 300
    assert estimates_finding(trial(ROWS, drawn.iloc[chosen], COX)).value > 1


def test_a_private_file_owes_nothing_to_the_real_figures():
    recipe = {"budget": PrivacyBudget(epsilon=1, delta=1e-6), "figures": 30}
    first, second = (made(*ALL, train=simulated(300, s), **recipe).cohort.records for s in (0, 5))
    pd.testing.assert_frame_equal(first, second)
