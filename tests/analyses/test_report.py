import pytest

from gatekeeper.core import usefulness as u
from gatekeeper.core.shareable import cut
from tests.records import candidate, make_record
from tests.report.test_pages import text_of

RESULT = u.AnalysisResult(
    kind="cox",
    formula="days, fall=1 ~ <i>drug</i>",
    ratio=True,
    outcomes=("days", "fall"),
    exposure="<i>drug</i>",
    event="1",
    contrasts=(
        u.Contrast(
            level="new",
            reference="old",
            real=u.Estimate(value=-0.693147, lower=-1.0, upper=-0.386294),
            synthetic=u.Estimate(value=-0.7, lower=-0.8, upper=-0.6),
        ),
        u.Contrast(real=u.Estimate(value=0.00412, lower=0.00301, upper=0.00523), synthetic=None),
    ),
    error_factor=3.07,
)
LINEAR = u.TermType(name="linear", estimates=40, within_one_error=0.87)


def record_with(**changes):
    plain = make_record()
    return make_record(
        usefulness=u.Usefulness(analyses=(RESULT,), battery=(LINEAR,)),
        cohort=plain.cohort.model_copy(update={"target": None, "task": None}),
        candidates=(candidate("boosted").model_copy(update={"rows": 32_000}),),
        **changes,
    )


def test_the_recipient_gets_the_estimates_the_correction_and_the_warning():
    text = text_of(cut(record_with()))
    assert "new against old 0.50 0.37 to 0.68 0.50 0.37 to 0.68" in text
    assert "per unit 1.0041 1.0030 to 1.0052 no estimate" in text
    assert "Multiply the standard errors of these estimates by 3.07" in text
    assert "Cox regression: days, fall=1 ~ <i>drug</i>" in text
    assert "by at least 3.4" in text and "more synthetic patients than there were real" in text
    assert "Other analyses were not validated" in text and "regression 40 87%" in text
    assert "None" not in text and "predict “" not in text
    assert "mit 3,07" in text_of(record_with(language="de"))


@pytest.mark.parametrize("contrasts", [RESULT.contrasts, ()])
def test_an_analysis_that_no_rule_judged_is_not_called_validated(contrasts):
    shown = RESULT.model_copy(update={"required": False, "contrasts": contrasts})
    text = text_of(make_record(usefulness=u.Usefulness(analyses=(shown,)), unasked=("estimates",)))
    assert "No analysis was validated" in text and "vouches for no estimate" in text
    assert "were held to the real answer" not in text and "from other analyses" not in text


def test_without_analyses_no_estimate_is_vouched_for():
    assert "vouches for no estimate" in text_of(make_record(unasked=("estimates",)))


def test_declared_analyses_without_figures_are_not_called_undeclared():
    text = text_of(make_record(unasked=(), usefulness=None))
    assert "could not be worked out" in text and "declare it in the request" not in text


@pytest.mark.parametrize(("distance", "status"), [(0.99, "released"), (1.01, "refused")])
def test_the_rule_always_decides(distance, status):
    only = candidate("boosted", estimates=(distance,) * 3)
    found = make_record(candidates=(only,)).decision
    assert found.status == status and found.assessments["boosted"].verdict != "inconclusive"
