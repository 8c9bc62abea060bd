"""A small run of the empirical audit."""

import pytest

from benchmarks import dp_audit


def test_the_bound_on_a_case_worked_by_hand():
    # 20 hits in 20 and no false alarm: TPR ≥ 0.025^(1/20) = 0.8316, and FPR ≤ 1 − that.
    assert dp_audit.lower_bound(20, 0, 20) == pytest.approx(1.597, abs=1e-3)
    assert dp_audit.lower_bound(10, 10, 20) == dp_audit.lower_bound(20, 20, 20) == 0


@pytest.mark.parametrize("game", dp_audit.GAMES)
def test_the_claim_holds_and_falls_without_the_noise(game):
    assert dp_audit.audit(game, noise_left=1, trials=13).epsilon_at_least <= 1
    assert dp_audit.audit(game, noise_left=0, trials=18).epsilon_at_least > 1
