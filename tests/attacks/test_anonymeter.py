"""The four Anonymeter metrics are the library's own figures."""

from collections import defaultdict

import pytest
from anonymeter.evaluators import InferenceEvaluator, LinkabilityEvaluator, SinglingOutEvaluator

from gatekeeper.evaluation.metrics.catalogue import ANONYMETER, measure
from gatekeeper.evaluation.metrics.privacy import anonymeter
from gatekeeper.evaluation.trial import Trial
from tests.metrics.cohorts import patients, split


def test_they_are_the_risks_of_the_three_evaluators(tmp_path, monkeypatch):
    risks = defaultdict(list)
    for evaluator in (InferenceEvaluator, LinkabilityEvaluator):

        def spied(self, *mode, evaluate=evaluator.evaluate, **options):
            evaluate(self, *mode, **options)
            risks[type(self), *mode].append(self.risk().value)
            return self

        monkeypatch.setattr(evaluator, "evaluate", spied)
    trial = Trial.from_rows(split(tmp_path), patients(400, 3))
    recorded = {m.metric: m.value for m in measure(trial, ANONYMETER)}
    assert recorded["linkability"] in risks[LinkabilityEvaluator,]
    assert recorded["attribute_inference"] in risks[InferenceEvaluator,]


def test_singling_out_is_the_sum_of_the_evaluators_risks_on_the_folds(tmp_path):
    real = split(tmp_path)
    trial = Trial.from_rows(real, real.train)
    tables = trial.cached(anonymeter._tables)
    sides = [tables.control, *(tables.members[fold::4] for fold in range(4))]
    control, *folds = (side.head(min(map(len, sides))) for side in sides)
    settings = {"n_attacks": 80, "max_attempts": 120, "seed": real.seed, "control": control}
    risks = [
        SinglingOutEvaluator(fold, tables.synthetic, n_cols=fold.shape[1], **settings)
        .evaluate("multivariate")
        .risk()
        .value
        for fold in folds
    ]
    found = anonymeter.singling_out_multivariate(trial).value
    assert 0.5 < found == pytest.approx(min(sum(risks), 1))


def test_they_repeat_and_tell_a_copy_from_fresh_patients_despite_apostrophes_and_gaps(tmp_path):
    real = split(tmp_path)
    copy, again, honest = (
        [m.value for m in measure(Trial.from_rows(real, rows), ANONYMETER)]
        for rows in (real.train, real.train.copy(), patients(400, 3))
    )
    assert copy == again
    assert min(copy) > 0.4 and max(honest) < 0.2
