"""The four Anonymeter metrics are the library's own figures."""

from collections import defaultdict

import pytest
from anonymeter.evaluators import InferenceEvaluator, LinkabilityEvaluator, SinglingOutEvaluator

from gatekeeper.evaluation.metrics.catalogue import ANONYMETER, measure
from gatekeeper.evaluation.trial import Trial
from tests.metrics.cohorts import patients, split


def test_they_are_the_risks_of_the_three_evaluators(tmp_path, monkeypatch):
    risks = defaultdict(list)
    for evaluator in (InferenceEvaluator, LinkabilityEvaluator, SinglingOutEvaluator):

        def spied(self, *mode, evaluate=evaluator.evaluate, **options):
            evaluate(self, *mode, **options)
            risks[type(self), *mode].append(self.risk().value)
            return self

        monkeypatch.setattr(evaluator, "evaluate", spied)
    trial = Trial.from_rows(split(tmp_path), patients(400, 3))
    recorded = {m.metric: m.value for m in measure(trial, ANONYMETER)}
    assert recorded["linkability"] in risks[LinkabilityEvaluator,]
    assert recorded["attribute_inference"] in risks[InferenceEvaluator,]
    for mode in ("univariate", "multivariate"):
        folds = risks[SinglingOutEvaluator, mode]
        sums = [min(sum(folds[start : start + 4]), 1) for start in range(0, len(folds), 4)]
        assert pytest.approx(recorded[f"singling_out_{mode}"]) in sums


def test_they_repeat_and_tell_a_copy_from_fresh_patients_despite_apostrophes_and_gaps(tmp_path):
    real = split(tmp_path)
    copy, again, honest = (
        [m.value for m in measure(Trial.from_rows(real, rows), ANONYMETER)]
        for rows in (real.train, real.train.copy(), patients(400, 3))
    )
    assert copy == again
    assert min(copy) > 0.4 and max(honest) < 0.2
