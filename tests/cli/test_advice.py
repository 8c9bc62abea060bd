import pytest

from gatekeeper.cli.advice import advise
from gatekeeper.core.advice import circumstances_of
from gatekeeper.core.gate import judge
from gatekeeper.core.record import PrivacyBudget
from gatekeeper.core.rules import RULES
from gatekeeper.report import pages
from tests.records import candidate, findings, make_record, shipped_policy

CONTROLLED = shipped_policy("controlled-research")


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


def both_advices(rule, bounds, *, drivers=(), rows=3204, budget=None, **changes):
    """What the command line and the report say of one file that misses one rule."""
    missed = candidate("boosted", budget=budget, **{rule: bounds})
    found = tuple(f.model_copy(update={"drivers": drivers}) for f in missed.findings)
    missed = missed.model_copy(update={"rows": rows, "findings": found})
    record = make_record(candidates=(missed,), **changes)
    outcome = next(o for o in record.decision.assessments["boosted"].outcomes if o.rule == rule)
    finding = next(f for f in found if f.rule == rule)
    section = pages.html(record).split('<section id="refusal">')[1].split("</section>")[0]
    return advise(outcome, finding, circumstances_of(record, missed, finding)), section


LEAKY, USELESS = (0.68, 0.71, 0.74), (0.1, 0.2, 0.3)
PRIVATE = PrivacyBudget(epsilon=8, delta=1e-6)


@pytest.mark.parametrize(
    ("rule", "bounds", "case", "fits", "misfits"),
    [
        ("membership", LEAKY, {}, "more refits", "ε"),
        ("membership", LEAKY, {"budget": PRIVATE}, "Lower ε", "refits"),
        ("membership", LEAKY, {"kind": "audit"}, "fewer columns", "refits"),
        ("membership", LEAKY, {"rows": 30_000}, "fewer rows", "ε"),
        ("inference", LEAKY, {"drivers": ("age",)}, "Coarsen", "ε"),
        ("inference", LEAKY, {"drivers": ("fall",)}, "Drop the sensitive", "oarsen"),
        ("lift_kept", USELESS, {}, "higher effort", "too few rows"),
        ("lift_kept", USELESS, {"effort": "full"}, "more patients", "effort"),
        ("lift_kept", (0.1, 0.6, 1), {"rows": 10}, "too few rows", "ore patients"),
        ("lift_kept", (0.1, 0.6, 1), {"rows": 10}, "too few rows", "would settle"),
    ],
)
def test_advice_fits_the_file_that_was_refused(rule, bounds, case, fits, misfits):
    for said in both_advices(rule, bounds, **case):
        assert fits in said and misfits not in said
