import pytest
import yaml

from gatekeeper.analyses.declaring import from_formulas
from gatekeeper.core.errors import InputError
from gatekeeper.core.request import Source
from gatekeeper.core.rules import planned_for
from gatekeeper.drafting import Choices, compose, render
from gatekeeper.formats.documents import load_request
from gatekeeper.pipeline.preflight import check
from tests.analyses.trial import COX, simulated


@pytest.fixture
def drafted(tmp_path):
    def draft(added="", **choices):
        simulated(300, 0).assign(site="here").to_csv(tmp_path / "trial.csv", index=False)
        text = render(
            compose(Source(path=str(tmp_path / "trial.csv")), Choices(**choices)), tmp_path
        )
        (tmp_path / "request.yaml").write_text(text + added)
        return tmp_path / "request.yaml"

    return draft


def test_a_formula_finds_names_that_hold_its_own_signs():
    names = ["days, total", "CD4+", "CD4", "state", "a = b"]
    _, (found,) = from_formulas(["Cox: days, total,state=2~CD4+ + CD4+`a = b`"], None, names)
    assert found.columns == ("days, total", "state", "CD4+", "CD4", "a = b")
    assert found.event_value == "2"


def test_a_formula_is_stored_so_that_it_reads_without_the_names():
    names = ["BMI (kg/m2)", "a*b", "it`s", "log"]
    text = "cox: Surv(log, it`s == 'a, b') ~ a*b * np.log(BMI (kg/m2)) + I(-(a*b - 1)^2 > 3)"
    _, (found,) = from_formulas([text], None, names)
    assert found.columns == ("log", "it`s", "a*b", "BMI (kg/m2)")
    assert len(found.model.terms) == 4 and found.model.event_value == "a, b"
    assert from_formulas([str(found)], None, [])[1] == (found,)


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ x", "Begin it with"),
        ("cox: died ~ x", "TIME, EVENT"),
        ("linear: y ~", "OUTCOME ~ EXPOSURE"),
        ("linear: y ~ x +", "OUTCOME ~ EXPOSURE"),
        ("linear: y ~ x + + z", "OUTCOME ~ EXPOSURE"),
        ("linear: ~ y ~ x", "OUTCOME ~ EXPOSURE"),
        ("linear: y ~ x + y", "only once"),
        ("predict: y", "one column only"),
        ("anova: y ~ x", "`anova` is no kind"),
        ("linear: y ~ x + (1 | site)", r"`\(1 \| site\)`: random effects"),
        ("linear: y ~ x + tt(x)", r"`tt\(...\)`, which is not supported"),
        ("linear: y ~ x + __import__('os')", "`__import__"),
        ("linear: y ~ x + x^2", r"`\^2`.*inside I"),
        ("linear: y ~ x - 1", "`- 1`"),
        ("linear: y ~ bs(x, df=print(1))", "print"),
        ("linear: y ~ x + strata(z)", "takes no `strata`"),
        ("cox: t, y ~ x * strata(z)", "a term of its own"),
        ("linear: y ~ I(" + "(" * 999 + "x", "nested too deeply"),
        ("linear: y ~ " + " * ".join("abcdefghijklmnopqrstuvw"), "at most 200 terms"),
    ],
    ids=lambda text: text[:30],
)
def test_a_formula_that_cannot_be_read_says_how_to_write_it(formula, advice):
    with pytest.raises(InputError, match=advice):
        from_formulas([formula], "x", ["x", "y"])


def test_init_and_a_hand_declare_the_same(drafted):
    entry = yaml.safe_dump({"analyses": [COX.model_dump(mode="json", exclude_defaults=True)]})
    by_hand = load_request(drafted(entry))
    by_init = load_request(drafted(analysis=["cox: d.time, died ~ trial arm + age"]))
    assert by_hand.analyses == by_init.analyses == (COX,)
    assert planned_for(by_init).unasked == ("lift_kept",)


def test_a_prediction_is_the_target(drafted):
    request = load_request(drafted("analyses: [{kind: predict, outcome: died}]"))
    assert (request.target, request.analyses) == ("died", ())
    assert planned_for(request).unasked == ("estimates",)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("kind: linear, outcome: chnage, exposure: age", "Did you mean `change`"),
        ("kind: cox, outcome: died, exposure: age", "takes `time` and `event`"),
        ("kind: cox, time: change, event: died, exposure: age", "not a length of time"),
        ("kind: cox, time: d.time, event: trial arm, exposure: age", "event_value"),
        ("kind: linear, outcome: change, exposure: site", "one value only"),
        ("kind: logistic, outcome: treated, exposure: trial arm, adjust: sex", "trial arm"),
        ("kind: linear, outcome: change, exposure: age, reference: 1", "has no levels"),
        ("formula: 'linear: change ~ log(trial arm)'", "logarithm of zero"),
        ("formula: 'linear: change ~ bs(age, df=2)'", "at least 3"),
        ("formula: 'linear: change ~ ns(age)'", "`ns"),
        ("formula: 'linear: change ~ exp(age)'", "rests on fewer than 5"),
        ("formula: 'linear: change ~ I(age + (age > 79.5) * (age > 82) / 9) + age'", "rests on"),
        ("formula: 'linear: I(change * (age > 84)) ~ sex'", "rests on fewer than 5"),
        ("formula: 'linear: I(change + (age > 84)) ~ sex'", "`age > 84` rests on fewer than 5"),
        ("formula: 'cox: d.time, died ~ sex + strata(I(age > 84))'", "rests on fewer than 5"),
        ("formula: 'km: d.time, died ~ I(age > 84)'", "rests on fewer than 5"),
        ("formula: 'km: d.time, died ~ change'", "no finite estimate"),
    ],
)
def test_check_names_what_cannot_be_fitted(drafted, entry, cause):
    with pytest.raises(InputError, match=cause):
        check(drafted(f"analyses: [{{{entry}}}]"), None)


def test_an_analysis_that_is_not_required_asks_for_no_rule(drafted):
    entry = "analyses: [{formula: 'km: d.time, died ~ trial arm', required: false}]"
    assert "estimates" in planned_for(load_request(drafted(entry))).unasked
