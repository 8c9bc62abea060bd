from statistics import NormalDist

import numpy as np
import pytest

from gatekeeper.core import pooling
from gatekeeper.core.measurement import Finding
from gatekeeper.core.rehearsal import contradicts
from gatekeeper.evaluation.attacks.references import Scored
from gatekeeper.evaluation.intervals import Statistic
from gatekeeper.evaluation.metrics.floors import Lifts
from gatekeeper.evaluation.rehearsal import Measured, Rehearsals, mean_lifts, mean_of, mean_of_parts


def finding(rule, lower, value, upper, **parts):
    return Finding(rule=rule, lower=lower, value=value, upper=upper, parts=parts)


def test_repeats_that_agree_by_luck_buy_no_tight_bound():
    assert mean_of([Statistic(0.5, 0.04)] * 16).error == pytest.approx(1.2 * 0.04 / 4)


def test_each_attack_is_averaged_before_the_best_is_taken():
    first = finding("inference", 0, 0.1, 0.15, a=0.1, b=-0.1, unjudged=0.9)
    second = finding("inference", 0, 0.1, 0.15, a=-0.1, b=0.1, unjudged=0.9)
    means = mean_of_parts([first, second], no_risk=0)
    assert {name: mean.value for name, mean in means.items()} == {"a": 0, "b": 0, "unjudged": 0.1}


def test_a_second_round_brings_no_new_patients():
    errors = np.array([0.03, -0.04])
    folds = [Lifts(0.3, 0.2, np.array([k, k + 5]), errors, errors, "auc") for k in range(5)]
    once, twice = mean_lifts(folds), mean_lifts(folds * 2)
    assert np.linalg.norm(once.real_errors) == pytest.approx(0.05 / 5**0.5)
    assert np.linalg.norm(twice.real_errors) == pytest.approx(0.05 / 5**0.5)


@pytest.mark.parametrize("shift", [0, 0.5])
def test_references_remove_how_ordinary_a_patient_is_and_add_nothing(shift):
    rng = np.random.default_rng(0)
    usual = rng.normal(0, 20, 2000)

    def round_(folds):
        held = rng.permutation(2000) % folds
        members = [held != fold for fold in range(folds)]
        scores = [usual + shift * member + rng.normal(size=2000) for member in members]
        return [Measured(Scored(m, s, s, s)) for m, s in zip(members, scores, strict=True)]

    found = Rehearsals(round_(2), [round_(5) for _ in range(4)]).rehearsed("membership", 0.01)
    best_possible = NormalDist().cdf(shift / 2**0.5)
    assert found.lower <= best_possible <= found.upper < best_possible + 0.02


def test_a_file_contradicts_its_rehearsals_only_on_the_bad_side():
    low, high = (0.5, 0.52, 0.55), (0.56, 0.6, 0.7)
    assert contradicts(finding("membership", *high), finding("membership", *low))
    assert not contradicts(finding("membership", *low), finding("membership", *high))
    assert contradicts(finding("lift_kept", *low), finding("lift_kept", *high))


def test_evidence_adds_in_squares():
    one, two = NormalDist().cdf(0.3), NormalDist().cdf(0.4)
    assert pooling.pooled_auc([one, two]) == pytest.approx(NormalDist().cdf(0.5))
    assert pooling.headroom(NormalDist().cdf(0.5), [one]) == pytest.approx(two)
    assert pooling.headroom(one, [two]) == 0.5
