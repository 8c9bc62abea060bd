import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper.core.components import principal_axes, spearman, subsets
from gatekeeper.core.decision import decide
from gatekeeper.core.measurement import Measurement
from gatekeeper.core.policy import Weights
from gatekeeper.core.ranking import by_first_component, policy_score, with_scores
from gatekeeper.core.record import History
from tests.records import LEAK, SCREENING, candidate, caught_control, measurements, shipped_policy

CONTROLLED, PUBLIC = shipped_policy("controlled-research"), shipped_policy("public")
ON_A_LINE = [
    candidate(name, quality)
    for name, quality in zip("abcde", (0.2, 0.9, 0.5, 0.7, 0.35), strict=True)
]


def rank(candidates, policy=CONTROLLED):
    standing = {c.name for c in candidates}
    ranking = by_first_component(candidates, standing, list(SCREENING), policy.ranking)
    return with_scores(ranking, candidates, policy.ranking.weights)


def scored(name, **by_family):
    rows = tuple(
        Measurement(metric=metric, family=family, value=0, score=by_family[family])
        for metric, family in SCREENING.items()
    )
    return candidate(name).model_copy(update={"measurements": rows})


@pytest.mark.parametrize(("policy", "order"), [(CONTROLLED, "bdcea"), (PUBLIC, "aecdb")])
def test_a_plain_trade_off_is_trusted_and_the_policy_picks_the_end(policy, order):
    ranking = rank(ON_A_LINE, policy)
    assert (ranking.method, "".join(ranking.order)) == ("pc1", order)
    signs = {SCREENING[m]: loading > 0 for m, loading in ranking.components.loadings.items()}
    assert signs == {"privacy": True, "fidelity": False, "utility": False}


def test_an_axis_without_a_trade_off_falls_back_to_the_score():
    together = [scored(f"c{s}", fidelity=s, utility=s, privacy=s) for s in (0.2, 0.8, 0.4, 0.6)]
    ranking = rank(together)
    assert (ranking.method, ranking.cause) == ("full", "untrusted")
    assert "does not oppose" in ranking.reason
    assert ranking.order == ("c0.8", "c0.6", "c0.4", "c0.2")


def test_noise_is_not_trusted():
    noisy = [
        candidate(str(seed)).model_copy(update={"measurements": measurements(0.5, 0.2, seed)})
        for seed in range(12)
    ]
    assert rank(noisy).method == "full"


def test_three_candidates_are_too_few():
    assert rank(ON_A_LINE[:3]).cause == "too_few_candidates"


def test_the_score_weighs_family_medians():
    rows = scored("a", fidelity=0.8, utility=0.5, privacy=0.2).measurements
    weights = Weights(fidelity=0.5, utility=0.3, privacy=0.2)
    assert policy_score(rows, weights) == pytest.approx(0.4 + 0.15 + 0.04)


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


@settings(derandomize=True, deadline=None, max_examples=15)
@given(
    st.data(), st.lists(st.tuples(st.sampled_from([0.2, 0.5, 0.8, 0.9]), st.booleans()), max_size=7)
)
def test_the_order_of_candidates_never_matters(data, kinds):
    candidates = [
        candidate(f"c{i}", quality, **(LEAK if leaks else {}))
        for i, (quality, leaks) in enumerate(kinds)
    ]

    def outcome(given_order):
        ranking = rank(given_order)
        return ranking, decide(given_order, ranking.order, caught_control(), CONTROLLED, History())

    assert outcome(data.draw(st.permutations(candidates))) == outcome(candidates)
