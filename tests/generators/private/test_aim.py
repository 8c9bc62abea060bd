from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from gatekeeper.synthesis.models.private import coded_table, noise
from gatekeeper.synthesis.models.private.account import Account
from gatekeeper.synthesis.models.private.aim import mechanism
from gatekeeper.synthesis.models.private.aim.clique_tree import CliqueTree, eliminate, tabulate
from gatekeeper.synthesis.models.private.aim.estimate import Estimate
from gatekeeper.synthesis.models.private.noisy_histograms import Categories

WIDTHS = [2, 3, 2, 4, 3]
LOOP = [(0, 1), (1, 2), (2, 3), (0, 3), (4,)]  # needs a further edge, and has a column apart


def coded(levels, widths, **changed):
    codings = tuple(Categories(tuple("abcdefghij"[:width]), np.ones(width)) for width in widths)
    table = coded_table.CodedTable(levels, np.arange(len(levels)), codings, 0, 1, 4000, 4000)
    return replace(table, **changed)


def test_message_passing_and_drawing_agree_with_the_whole_joint_table():
    rng, everything = np.random.default_rng(0), tuple(range(5))
    tree = CliqueTree(WIDTHS, LOOP)
    potentials = rng.normal(size=tree.size)
    joint = np.exp(sum(potentials[n.cells][tree.states(everything, n.columns)] for n in tree.nodes))
    joint /= joint.sum()
    chances = tree.chances(potentials)
    for node in tree.nodes:
        expected = np.bincount(tree.states(everything, node.columns), joint)
        assert chances[node.cells] == pytest.approx(expected)
    drawn = tabulate(tree.draw(chances, 100_000, rng), WIDTHS, everything)
    assert drawn / 100_000 == pytest.approx(joint, abs=0.002)
    assert eliminate(WIDTHS, LOOP)[1] == tree.size


@pytest.mark.parametrize("seed", range(10))
def test_any_marginals_give_a_junction_tree(seed):
    rng = np.random.default_rng(seed)
    widths = rng.integers(2, 5, 12).tolist()
    marginals = [tuple(sorted(rng.choice(12, rng.integers(1, 4), False))) for _ in range(10)]
    tree, seen = CliqueTree(widths, marginals), set()
    for node in tree.nodes:  # what a node has in common with earlier ones, its parent has too
        assert seen & set(node.columns) == set(node.shared)
        seen |= set(node.columns)
    assert len(seen) == 12 and all(map(tree.holder, marginals))
    assert eliminate(widths, marginals)[1] == tree.size


def test_the_fit_is_the_one_that_proportional_fitting_reaches():
    rng, everything = np.random.default_rng(0), tuple(range(5))
    levels = (rng.random((5000, 1)) * WIDTHS + rng.random((5000, 5))).astype(int) % WIDTHS
    estimate, counts = Estimate(WIDTHS), {r: tabulate(levels, WIDTHS, r) for r in LOOP}
    for marginal in LOOP:
        estimate.add(marginal, counts[marginal] + 0.0, 10, None)
    estimate.refit(300)
    tree, joint = estimate.tree, np.ones(np.prod(WIDTHS))
    for marginal in LOOP * 200:
        cells = tree.states(everything, marginal)
        joint *= (counts[marginal] / np.maximum(np.bincount(cells, joint), 1e-12))[cells]
    for node in tree.nodes:
        expected = np.bincount(tree.states(everything, node.columns), joint) / 5000
        assert estimate.chances[node.cells] == pytest.approx(expected, abs=0.005)


def test_a_very_wide_table_stays_within_the_budget(make_job, ward):
    rng, account = np.random.default_rng(0), Account(make_job(8, **ward).budget)
    table = coded(rng.integers(0, 2, (200, 120)), [2] * 120)
    weights = {(column,): 1.0 for column in range(120)}
    # So few rounds for so many columns are what 400 columns have at `quick`.
    mechanism.measure_adaptively(table, weights, account, mechanism.Plan(10, 10_000, 2, 0), rng)
    assert account.spent == pytest.approx(account.total)


def test_the_workload_follows_the_target_and_the_analyses():
    weights = mechanism.candidates(6, 0, [(3, 4, 5)], np.random.default_rng(0))
    assert {(0, 1, 2), (3, 4, 5), (1, 2), (2,)} <= set(weights) and (1, 2, 3) not in weights
    assert weights[(1,)] < weights[(3,)] and weights[(1,)] < weights[(0,)]
    assert set(mechanism.candidates(1, 0, [], np.random.default_rng(0))) == {(0,)}


def test_it_finds_a_declared_relation_that_no_pair_shows(make_job, ward):
    levels = np.random.default_rng(0).integers(0, 2, (4000, 5))
    levels[:, 4] = levels[:, 2] ^ levels[:, 3]
    job = make_job(8, **ward)

    def kept(analyses):
        rows = mechanism.fit_and_sample(
            coded(levels, [2] * 5, analyses=analyses), Account(job.budget), job, 4000
        )
        return np.mean(rows[:, 4] == rows[:, 2] ^ rows[:, 3])

    assert kept(((2, 3, 4),)) > 0.95
    assert kept(()) < 0.6


def test_the_noise_really_drawn_costs_the_budget_and_the_model_keeps_its_size(
    make_job, ward, monkeypatch
):
    counts, choices = mock.Mock(wraps=noise.add_to_counts), mock.Mock(wraps=noise.choose)
    monkeypatch.setattr(noise, "add_to_counts", counts)
    monkeypatch.setattr(noise, "choose", choices)
    rng = np.random.default_rng(0)
    levels = (rng.integers(0, 4, (4000, 1)) + (rng.random((4000, 6)) < 0.2)) % 4
    weights, account = mechanism.candidates(6, 0, [], rng), Account(make_job(8, **ward).budget)
    table, plan = coded(levels, [4] * 6, rows_per_patient=3), mechanism.Plan(20, 200, 10, 0)
    estimate = mechanism.measure_adaptively(table, weights, account, plan, rng)

    measuring = [3**2 / (2 * call.args[1] ** 2) for call in counts.call_args_list]
    # A pick that is drawn again costs nothing further; each round's is a ninth of its measurement.
    rounds = np.array(measuring[6 + len(mechanism._with_target(0, [4] * 6, 200)) :])
    assert sum(measuring) + rounds.sum() / 9 == pytest.approx(account.total)
    smallest = min(call.args[1] for call in choices.call_args_list)
    lightest = min(weights[r] for r in weights if len(r) == 3)
    assert (2 * 3 * lightest / smallest) ** 2 / 8 <= rounds.max() / 9 * 1.000001
    assert estimate.tree.size <= 200


def test_drawing_again_gives_the_mechanism_over_the_allowed_options(make_job, ward):
    def pick():
        account = Account(make_job(8, **ward).budget)
        # At this price the scale is 2, so the second is e times as likely as the third.
        return account.choose(np.array([50.0, 2, 0]), 1 / 8, 1, allowed=lambda place: place > 0)

    picks = np.bincount([pick() for _ in range(400)])
    assert picks[0] == 0 and picks[1] / 400 == pytest.approx(np.e / (np.e + 1), abs=0.11)
