from gatekeeper.core.power import can_pass, patients_needed
from tests.records import shipped_policy

CONTROLLED, PUBLIC = shipped_policy("controlled-research"), shipped_policy("public")


def test_a_stricter_policy_and_more_candidates_need_more_patients():
    sizes = [patients_needed(p, alpha) for p in (CONTROLLED, PUBLIC) for alpha in (0.05, 0.003)]
    assert sizes == sorted(set(sizes))


def test_rehearsals_decide_a_cohort_that_one_split_cannot():
    assert patients_needed(CONTROLLED, 0.003) < 300 < patients_needed(CONTROLLED, 0.003, False)
    assert can_pass(4000, 1000, PUBLIC, 0.003, rehearsed=False)
    assert can_pass(239, 60, PUBLIC, 0.05) and not can_pass(239, 60, PUBLIC, 0.05, rehearsed=False)
    assert not can_pass(100, 25, CONTROLLED, 0.05)
