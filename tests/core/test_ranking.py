import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper.core.decision import decide
from gatekeeper.core.record import History
from gatekeeper.selection.components import principal_axes, spearman, subsets
from gatekeeper.selection.extra_risk import extra_risks
from gatekeeper.selection.ranking import (
    by_first_component,
    held_back_by_risk,
    with_scores,
)
from tests.records import LEAK, SCREENING, candidate, caught_control, measurements, shipped_policy

CONTROLLED, PUBLIC = shipped_policy("controlled-research"), shipped_policy("public")
SAFE = {"membership": (0.5, 0.5, 0.504)}
ON_A_LINE = [
    candidate(name, quality)
    for name, quality in zip("abcde", (0.2, 0.9, 0.5, 0.7, 0.35), strict=True)
]


def rank(candidates, policy=CONTROLLED):
    standing = {c.name for c in candidates}
    ranking = by_first_component(candidates, standing, list(SCREENING), policy.ranking)
    return with_scores(ranking, candidates, policy.ranking, standing)


@pytest.mark.parametrize("beyond_noise", [False, True])
def test_a_policy_that_prefers_privacy_never_picks_the_least_faithful_file(beyond_noise):
    priorities = PUBLIC.ranking.model_copy(update={"beyond_noise": beyond_noise})
    ranking = rank(ON_A_LINE, PUBLIC.model_copy(update={"ranking": priorities}))
    assert (ranking.method, "".join(ranking.order)) == ("pc1", "bdcea")


def test_noise_is_not_trusted():
    noisy = [
        candidate(str(seed)).model_copy(update={"measurements": measurements(0.5, 0.2, seed)})
        for seed in range(12)
    ]
    assert rank(noisy).method == "full"


def test_three_candidates_are_too_few():
    assert rank(ON_A_LINE[:3]).cause == "too_few_candidates"


def test_components_agree_with_scikit_learn():
    from sklearn.decomposition import PCA

    scores = np.random.default_rng(0).random((9, 5))
    axes, library = principal_axes(scores, np.arange(5) > 2), PCA().fit(scores)
    assert axes.explained == pytest.approx(library.explained_variance_ratio_)
    assert abs(axes.positions) == pytest.approx(abs(library.transform(scores)))


def test_spearman_averages_ties():
    assert spearman(np.array([1, 2, 2, 4]), np.array([1, 3, 2, 4])) == pytest.approx(0.9**0.5)


def test_draws_drop_their_share_and_keep_the_utility_metric():
    assert all(len(set(kept)) == 7 and 4 in kept for kept in subsets(10, 4, 0.3))


@pytest.mark.parametrize("policy", [CONTROLLED, PUBLIC])
@settings(derandomize=True, deadline=None, max_examples=8)
@given(
    st.data(), st.lists(st.tuples(st.sampled_from([0.2, 0.5, 0.8, 0.9]), st.booleans()), max_size=7)
)
def test_the_order_of_candidates_never_matters(policy, data, kinds):
    candidates = [
        candidate(f"c{i}", quality, **(LEAK if leaks else {}))
        for i, (quality, leaks) in enumerate(kinds)
    ]

    def outcome(given_order):
        ranking = rank(given_order, policy)
        return ranking, decide(given_order, ranking.order, caught_control(), CONTROLLED, History())

    assert outcome(data.draw(st.permutations(candidates))) == outcome(candidates)


def field(best, count=5):
    """A faithful candidate with this membership interval, and poorer ones without any risk."""
    poorer = [candidate(f"poor{n}", 0.8 - n / 10, **SAFE) for n in range(count - 1)]
    return [candidate("faithful", 0.9, membership=best), *poorer]


@pytest.mark.parametrize(("count", "method"), [(5, "pc1"), (3, "full")])
def test_a_difference_within_noise_buys_no_loss_of_usefulness(count, method):
    ranking = rank(field((0.5, 0.52, 0.54), count), PUBLIC)
    assert (ranking.method, ranking.order[0], ranking.extra_risks) == (method, "faithful", {})


@pytest.mark.parametrize("count", [5, 3])
def test_a_measurably_higher_risk_loses_under_public_but_a_slight_one_not_under_controlled(count):
    candidates = field((0.517, 0.52, 0.523), count)
    ranking = rank(candidates, PUBLIC)
    assert ranking.order[0] == "poor0"
    # The difference of 0.02 has a noise of hypot(0.003, 0.004), and its unit is 0.05.
    assert ranking.extra_risks == {"faithful": pytest.approx(0.3)}
    assert rank(candidates, shipped_policy("controlled-research")).order[0] == "faithful"


@pytest.mark.parametrize("rule", ["singling_out", "linkability", "inference"])
def test_every_attack_with_an_interval_counts(rule):
    risky = candidate("risky", **{rule: (0.085, 0.09, 0.095)})
    assert rank([risky, candidate("safe", 0.8)], PUBLIC).order == ("safe", "risky")


def test_only_a_candidate_that_could_be_released_sets_the_standard():
    candidates = field((0.517, 0.52, 0.523))
    assert extra_risks(candidates, {"faithful"}, PUBLIC.ranking)["faithful"] == 0


def test_a_rival_that_met_only_cheap_attacks_sets_the_standard_only_where_privacy_is_preferred():
    tested = candidate("tested", membership=(0.54, 0.57, 0.59))
    rival = candidate("rival", **SAFE).model_copy(update={"provisional": True})
    private, useful = (
        extra_risks([tested, rival], {"tested", "rival"}, policy.ranking)["tested"]
        for policy in (PUBLIC, CONTROLLED)
    )
    assert private > 0.5 and useful == 0


def test_an_estimate_under_chance_sets_no_standard():
    lucky = candidate("lucky", membership=(0.44, 0.45, 0.451))
    assert extra_risks([lucky, candidate("a", **SAFE)], {"lucky", "a"}, PUBLIC.ranking)["a"] == 0


def test_a_candidate_that_only_its_risk_holds_back_is_named_for_a_refit():
    def held_back(interval):
        candidates = field(interval)
        return held_back_by_risk(candidates, {c.name for c in candidates}, PUBLIC.ranking)

    assert (held_back((0.517, 0.52, 0.523)), held_back((0.5, 0.52, 0.54))) == (["faithful"], [])


def test_a_request_without_a_utility_metric_still_gets_the_shortcut():
    screening = [metric for metric in SCREENING if metric != "macro_f1"]
    ranking = by_first_component(ON_A_LINE, set("abcde"), screening, PUBLIC.ranking)
    assert (ranking.method, "".join(ranking.order)) == ("pc1", "bdcea")
