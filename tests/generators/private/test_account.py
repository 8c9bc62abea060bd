import math

import numpy as np
import pytest
from opacus.accountants.analysis.rdp import get_privacy_spent

from gatekeeper.core.errors import GatekeeperError, InputError
from gatekeeper.core.record import PrivacyBudget
from gatekeeper.synthesis.models.private import noise
from gatekeeper.synthesis.models.private.account import Account


def account(epsilon=1.0):
    return Account(PrivacyBudget(epsilon=epsilon, delta=1e-6))


@pytest.mark.filterwarnings("ignore:Optimal order")
@pytest.mark.parametrize("epsilon", [0.05, 1, 8, 100])
def test_the_whole_budget_is_epsilon_by_opacus(epsilon):
    own = account(epsilon)
    spent, _ = get_privacy_spent(
        orders=own.order, rdp=own.order * own.total, delta=1e-6 - own.total_delta
    )
    assert spent == pytest.approx(epsilon)


def test_overdrawing_is_refused_before_anything_is_released(monkeypatch):
    own = account()
    own.pay(own.left)
    monkeypatch.setattr(noise, "add_to_counts", lambda *_: pytest.fail("released"))
    with pytest.raises(GatekeeperError, match="more than its privacy budget"):
        own.count(np.array([5]), own.total / 100)


@pytest.mark.parametrize(("rho", "delta"), [(1e-4, 1e-6), (-1e-4, 0), (math.nan, 0)])
def test_too_much_delta_and_senseless_prices_are_refused(rho, delta):
    with pytest.raises(GatekeeperError):
        account().pay(rho, delta)


def test_a_hopeless_epsilon_names_the_fix():
    with pytest.raises(InputError, match="larger ε"):
        account(1e-4)


def test_counts_carry_the_noise_that_was_paid_for():
    noisy = account().count(np.zeros(3000), rho=0.02, sensitivity=3)
    assert noisy.std() == pytest.approx(15, rel=0.1)
    assert (noisy == noisy.round()).all()


def test_the_exponential_mechanism_has_the_odds_that_were_paid_for():
    # ρ = 1/8 is ε = 1, so a lead of 4 at a sensitivity of 2 gives odds of e to 1.
    picks = [account(8).choose(np.array([0, 4.0]), 1 / 8, sensitivity=2) for _ in range(1000)]
    assert np.mean(picks) == pytest.approx(math.e / (1 + math.e), abs=0.07)


def test_a_key_under_the_smallest_cell_cannot_pass_however_lucky(monkeypatch):
    monkeypatch.setattr(noise, "add_to_counts", lambda counts, _: counts + 1e9)
    keys, _ = account().common_keys(np.repeat([7, 8, 9], [10, 11, 12]), 0.01, 1e-8, 11)
    assert keys.tolist() == [9, 8]


def test_the_threshold_leaves_only_delta_to_a_key_at_the_smallest_cell(monkeypatch):
    monkeypatch.setattr(noise, "add_to_counts", lambda counts, _: counts.astype(float))
    # σ = 10, and a normal variable exceeds 5.612 with probability 1e-8: 11 + 1 + 56.12.
    keys, _ = account().common_keys(np.repeat([1, 2], [68, 69]), 0.005, 1e-8, 11)
    assert keys.tolist() == [2]


def test_gradient_noise_is_gaussian_at_the_scale_asked_for():
    drawn = noise.normal(100_000, 3.0)
    assert drawn.mean() == pytest.approx(0, abs=0.06)
    assert drawn.std() == pytest.approx(3, rel=0.02)
    assert (np.abs(drawn) > 6).mean() == pytest.approx(0.0455, abs=0.005)
