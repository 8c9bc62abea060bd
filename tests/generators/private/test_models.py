import itertools
import logging
import random
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from opacus.accountants import RDPAccountant

from gatekeeper.synthesis.models.private import (
    coded_table,
    dp_wgan,
    networks,
    noise,
    pate_gan,
    privbayes,
)
from gatekeeper.synthesis.models.private.account import Account
from gatekeeper.synthesis.models.private.aim import mechanism as aim

each_model = pytest.mark.parametrize(
    "model", [privbayes, dp_wgan, pate_gan, aim], ids=lambda model: model.__name__.split(".")[-1]
)


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setitem(dp_wgan.PLANS, "quick", dp_wgan.Plan(10, 200))
    monkeypatch.setitem(pate_gan.PLANS, "quick", pate_gan.Plan(4, 25, 50))


def prepared(job):
    account = Account(job.budget)
    return coded_table.prepare(job, account, job.budget.rows_per_patient), account


def spy(monkeypatch, owner, name):
    watcher = mock.Mock(wraps=getattr(owner, name))
    monkeypatch.setattr(owner, name, watcher)
    return watcher


@each_model
def test_it_learns_who_dies(model, make_job, ward):
    rows = model.generate(make_job(rows=3000, **ward)).rows
    risk = (rows["died"] == "1").groupby(rows["smoker"]).mean()
    assert len(rows) == 3000
    assert risk["yes"] - risk["no"] > 0.3


@each_model
@pytest.mark.parametrize("patients", [0, 1, 80])
def test_a_cohort_too_small_to_learn_from_still_gives_rows(model, patients, make_job, ward, brief):
    job = make_job(1, **{name: (kind, values[:patients]) for name, (kind, values) in ward.items()})
    sample = model.generate(job)
    assert len(sample.rows) >= coded_table.FEWEST_ROWS
    assert sample.rows.dtypes.equals(job.train.dtypes)
    assert list(sample.domains) == job.schema.names


@each_model
def test_no_seed_fixes_the_training_noise(model, make_job, ward, brief):
    job = make_job(1, **ward)
    same, _ = prepared(job)

    def fit():
        random.seed(0)
        np.random.seed(0)
        torch.manual_seed(0)
        return model.fit_and_sample(same, Account(job.budget), job, 20_000)

    assert not np.array_equal(fit(), fit())


@each_model
def test_the_budget_is_used_up_and_nothing_is_logged(model, make_job, ward, brief, capfd, caplog):
    job = make_job(1, **ward)
    patients, account = prepared(job)
    with caplog.at_level(logging.DEBUG):
        model.fit_and_sample(patients, account, job, 10)
    assert 0.999 * account.total < account.spent <= account.total
    assert 0 < account.spent_delta <= job.budget.delta / 2
    assert (caplog.text, *capfd.readouterr()) == ("", "", "")


@pytest.mark.filterwarnings("ignore:Optimal order")
def test_dp_wgan_costs_no_more_than_epsilon_as_it_really_ran(make_job, ward, brief, monkeypatch):
    counts = spy(monkeypatch, noise, "add_to_counts")
    gradients = spy(monkeypatch, noise, "normal")
    batches = spy(monkeypatch, dp_wgan, "poisson_rows")
    dp_wgan.generate(make_job(1, **ward))

    [sigma] = {call.args[1] for call in gradients.call_args_list}
    [rate] = {call.args[2] for call in batches.call_args_list}
    assert gradients.call_count == 4 * batches.call_count  # every weight and bias, at every step
    accountant = RDPAccountant()
    accountant.history = [(call.args[1], 1.0, 1) for call in counts.call_args_list]
    accountant.history.append((sigma / dp_wgan.GRADIENT_NORM, rate, batches.call_count))
    order = Account(make_job(1, **ward).budget).order
    assert 0.999 < accountant.get_epsilon(delta=5e-7, alphas=[order]) <= 1


def test_poisson_sampling_takes_patients_independently_and_one_row_of_each():
    starts, held = np.arange(0, 3000, 3), np.full(1000, 3)
    batches = [dp_wgan.poisson_rows(starts, held, 0.1) for _ in range(400)]
    sizes = np.array([len(batch) for batch in batches])
    assert sizes.mean() == pytest.approx(100, abs=3)
    assert sizes.var() == pytest.approx(90, rel=0.4)
    assert all(len(set(batch // 3)) == len(batch) for batch in batches)
    assert set(np.concatenate(batches) % 3) == {0, 1, 2}


def test_one_patient_moves_the_critics_gradient_by_the_clipping_norm(make_job, ward, monkeypatch):
    job = make_job(**ward)
    patients, _ = prepared(job)
    sums = []

    def keep_sum(optimizer):
        sums.append(torch.cat([weights.summed_grad.flatten() for weights in optimizer.params]))

    monkeypatch.setitem(dp_wgan.PLANS, "quick", dp_wgan.Plan(1, 8))
    monkeypatch.setattr(dp_wgan._Optimizer, "add_noise", keep_sum)
    for batches in ((0, 1), (20, 21)):
        for size in batches:
            monkeypatch.setattr(dp_wgan, "poisson_rows", lambda *_, size=size: np.arange(size))
            dp_wgan.fit_and_sample(patients, Account(job.budget), job, 1)
        assert (sums[-1] - sums[-2]).norm() == pytest.approx(dp_wgan.GRADIENT_NORM, rel=1e-3)


def test_one_patient_turns_at_most_one_teacher(make_job, ward, monkeypatch):
    job = make_job(8, np.arange(4000) // 10, rows_per_patient=10, **ward)
    everyone, _ = prepared(job)
    fewer = replace(everyone, levels=everyone.levels[:-10], starts=everyone.starts[:-1])
    layout = networks.Layout(everyone.codings, everyone.target)
    fake = layout.features(layout.one_hot(networks.Generator(layout).draw(300)))
    # The same luck for everyone else, with the extra patient's teacher last in line.
    monkeypatch.setattr(noise, "below", lambda limit, size: np.arange(size) % limit)
    votes = [
        pate_gan.Teachers(c, layout, 100).votes(fake[:200], fake[200:]) for c in (everyone, fewer)
    ]
    assert np.abs(votes[0] - votes[1]).max() == 2


def test_every_vote_is_charged_the_data_independent_price(make_job, ward, brief, monkeypatch):
    job = make_job(1, **ward)
    patients, account = prepared(job)
    left = account.left
    votes = spy(monkeypatch, noise, "add_to_counts")
    pate_gan.fit_and_sample(patients, account, job, 1)
    cost = sum(len(call.args[0]) * 2**2 / (2 * call.args[1] ** 2) for call in votes.call_args_list)
    assert cost == pytest.approx(left)


def test_privbayes_noise_allows_for_every_row_of_a_patient(make_job, ward, monkeypatch):
    job = make_job(1, np.arange(4000) // 5, rows_per_patient=3, **ward)
    patients, account = prepared(job)
    left = account.left
    tables, choices = spy(monkeypatch, noise, "add_to_counts"), spy(monkeypatch, noise, "choose")
    privbayes.fit_and_sample(patients, account, job, 1)
    cost = sum(3**2 / (2 * call.args[1] ** 2) for call in tables.call_args_list)
    cost += sum((2 * (2 * 3) / call.args[1]) ** 2 / 8 for call in choices.call_args_list)
    assert cost == pytest.approx(left)


def test_one_row_moves_the_dependence_score_by_under_two():
    corner = np.array([[1, 0], [0, 0]])
    tables = [np.reshape(cells, (2, 2)) for cells in itertools.product([0, 1, 7, 1000], repeat=4)]
    moves = [abs(privbayes.dependence(t + corner) - privbayes.dependence(t)) for t in tables]
    assert 1.99 < max(moves) < 2
    assert privbayes.dependence(np.array([[5, 0], [0, 5]])) == 5
