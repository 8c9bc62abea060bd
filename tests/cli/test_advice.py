from gatekeeper.cli.advice import advise
from gatekeeper.core.gate import judge
from gatekeeper.core.power import can_pass, patients_needed
from gatekeeper.core.rules import RULES
from tests.records import findings, shipped_policy

CONTROLLED, PUBLIC = shipped_policy("controlled-research"), shipped_policy("public")


def advice_on_membership(*bounds):
    found = findings(membership=bounds)
    return advise(judge(found, CONTROLLED)[0], found[0])


def test_a_refusal_says_by_how_much_why_and_what_to_try():
    said = advice_on_membership(0.68, 0.71, 0.74)
    assert "0.110 above the limit of 0.600" in said
    assert "Driven by: age, creatinine." in said and "fewer columns" in said


def test_an_interval_half_as_wide_takes_four_times_the_patients():
    assert "About 17,000 patients" in advice_on_membership(0.54, 0.58, 0.62)  # 16,000 and one


def test_every_rule_has_advice():
    found = findings(**{r.name: (0, 0, 0) if r.test == "floor" else (9, 9, 9) for r in RULES})
    assert all(map(advise, judge(found, CONTROLLED), found))


def test_a_stricter_policy_and_more_candidates_need_more_patients():
    sizes = [patients_needed(p, alpha) for p in (CONTROLLED, PUBLIC) for alpha in (0.05, 0.003)]
    assert sizes == sorted(set(sizes))
    assert can_pass(4000, 1000, PUBLIC, 0.003) and not can_pass(239, 60, PUBLIC, 0.05)
