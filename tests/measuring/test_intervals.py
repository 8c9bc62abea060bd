import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from gatekeeper.evaluation.intervals import Statistic, advantage, auc, worst_of

MEMBER = np.arange(500) < 400


def test_the_auc_is_scikit_learns_ties_and_all():
    scores = np.random.default_rng(0).integers(0, 5, 500) + MEMBER
    assert auc(scores, MEMBER).value == pytest.approx(roc_auc_score(MEMBER, scores))


def test_an_upper_bound_covers_the_truth_19_times_in_20():
    rng = np.random.default_rng(0)
    trials = (rng.random(500) < np.where(MEMBER, 0.5, 0.3) for _ in range(1000))
    uppers = [worst_of([advantage(won, MEMBER)], 0.05, no_risk=0).upper for won in trials]
    assert 0.93 <= np.mean(np.array(uppers) >= 0.2) <= 0.97


def test_a_lucky_estimate_buys_no_tighter_bound():
    lucky, even = (worst_of([Statistic(value, 0.03)], 0.05, no_risk=0.5) for value in (0.45, 0.5))
    assert lucky.upper == even.upper == pytest.approx(0.5 + 1.645 * 0.03, abs=1e-4)
