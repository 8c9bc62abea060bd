import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from statsmodels.formula import api as formulas

from gatekeeper.analyses.design import Unfittable
from gatekeeper.analyses.fitting import real_fits
from gatekeeper.analyses.scores import scores
from gatekeeper.evaluation.metrics.agreement import analysis_results, estimates_finding
from tests.analyses.trial import COX, LINEAR, LOGISTIC, schema_of, simulated, trial

ROWS = simulated(300, 0)
PLAIN = ROWS.rename(columns={"trial arm": "arm", "d.time": "time"}).dropna()


def contrasts(rows, analysis, patients=None):
    return analysis_results(trial(rows, rows, analysis, patients=patients))[0].contrasts


def figures(contrast):
    return [contrast.real.value, (contrast.real.upper - contrast.real.value) / 1.96]


@pytest.mark.parametrize(
    "retype",
    [
        lambda rows: rows,
        lambda rows: rows.assign(**{n: rows[n].map("{:g}".format) for n in ("trial arm", "died")}),
        lambda rows: rows.assign(died=rows["died"].map({0: "No", 1: "Ja"})),
        lambda rows: rows.assign(died=rows["died"].map({0: "survived", 1: "died"})),
        lambda rows: rows.assign(died=rows["died"] + 1),
    ],
)
def test_cox_is_the_librarys_however_the_codes_are_typed(retype):
    model = CoxPHFitter().fit(PLAIN, "time", "died", formula="C(arm) + age")
    found = contrasts(retype(ROWS), COX)
    assert [(c.level, c.reference) for c in found[:2]] == [("1", "0"), ("2", "0")]
    expected = np.column_stack([model.params_, model.standard_errors_])[:2]
    assert np.array([figures(c) for c in found[:2]]) == pytest.approx(expected, abs=1e-4)


def test_linear_and_logistic_are_the_librarys():
    linear = formulas.ols("change ~ treated + age + sex", PLAIN).fit()
    logistic = formulas.logit("y ~ age + arm", PLAIN.assign(y=1 * (PLAIN.relapse == "yes"))).fit()
    for model, analysis in ((linear, LINEAR), (logistic, LOGISTIC)):
        expected = [model.params[analysis.exposure], model.bse[analysis.exposure]]
        assert figures(contrasts(ROWS, analysis)[0]) == pytest.approx(expected, rel=1e-4)


def test_cox_scores_vanish_at_the_librarys_estimate_with_ties():
    real = real_fits(schema_of(ROWS, COX), ROWS, np.arange(300), 5)[0]
    cases = real.design.cases(ROWS)
    pulls, information = scores("cox", cases, real.fit.values, np.full(len(cases.time), True))
    assert pulls.sum(axis=0) == pytest.approx(0, abs=1e-2)
    assert np.sqrt(np.diag(np.linalg.inv(information))) == pytest.approx(real.fit.errors, rel=1e-3)


def test_clustered_cox_errors_are_the_librarys():
    rows = ROWS.assign(**{"d.time": ROWS["d.time"] + np.arange(300) / 1000}).dropna()
    patients = np.arange(len(rows)) // 3
    frame = rows[list(COX.columns)].assign(patient=patients)
    model = CoxPHFitter().fit(frame, "d.time", "died", cluster_col="patient")
    per_unit = contrasts(rows.reset_index(drop=True), COX, patients)[-1]
    assert figures(per_unit)[1] == pytest.approx(model.standard_errors_["trial arm"], rel=1e-3)


@pytest.mark.parametrize("analysis", [COX, LINEAR, LOGISTIC])
def test_repeating_a_patients_rows_adds_no_evidence(analysis):
    repeated = pd.concat([ROWS] * 4, ignore_index=True)
    (result,) = analysis_results(
        trial(repeated, repeated, analysis, patients=np.tile(np.arange(300), 4))
    )
    assert figures(result.contrasts[0])[1] == pytest.approx(
        figures(contrasts(ROWS, analysis)[0])[1], rel=0.15
    )
    assert result.error_factor == pytest.approx(2, rel=0.15)


def test_a_level_with_few_patients_or_events_is_not_shown():
    arms = ROWS["trial arm"].map({0: "control", 1: "low", 2: "high"})
    arms[:3] = "Secret"
    arms[ROWS.index[ROWS["died"] == 0][-20:]] = "Spared"
    rows = ROWS.assign(**{"trial arm": arms})
    (result,) = analysis_results(trial(rows, rows, COX.model_copy(update={"reference": "low"})))
    assert [(c.level, c.reference) for c in result.contrasts] == [
        ("control", "low"),
        ("high", "low"),
    ]
    assert result.levels_withheld


def test_an_exposure_that_its_adjustments_determine_has_no_estimate():
    rows = ROWS.assign(sex=ROWS["trial arm"].astype(str))
    with pytest.raises(Unfittable, match="no finite estimate"):
        real_fits(schema_of(rows, LINEAR), rows, np.arange(300), 5)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda rows: rows.assign(**{"trial arm": rows["trial arm"].to_numpy()[::-1]}),
        lambda rows: rows.assign(**{"trial arm": rows["trial arm"].clip(lower=1)}),
        lambda rows: rows.assign(died=0.0),
        lambda rows: rows.assign(age=np.nan),
        lambda rows: rows.head(2),
    ],
)
def test_a_file_that_loses_the_effect_is_far_from_it(spoil):
    assert estimates_finding(trial(ROWS, ROWS, COX)).upper == pytest.approx(0)
    assert estimates_finding(trial(ROWS, spoil(ROWS), COX)).lower > 1


def test_a_shuffled_exposure_without_an_effect_is_known_by_its_lost_confounding():
    random = np.random.default_rng(0)
    rows = ROWS.assign(treated=1.0 * (ROWS["age"] + random.normal(0, 5, 300) > 60))
    rows["change"] = rows["age"] / 5 + random.normal(size=300)
    shuffled = rows.assign(treated=random.permutation(rows["treated"]))
    assert estimates_finding(trial(rows, shuffled, LINEAR)).lower > 2


def test_of_many_small_levels_only_the_commonest_are_repeated():
    sizes = [120] * 3 + list(range(30, 10, -1))
    sites = np.repeat([f"site {99 - index}" for index in range(len(sizes))], sizes)
    rows = simulated(len(sites), 0).assign(
        age=60 + np.arange(len(sites)) % 7.0, sex=sites.astype(object)
    )
    real = real_fits(schema_of(rows, LINEAR), rows, np.arange(len(rows)), 5)[0]
    terms = [term for term, told in zip(real.design.terms, real.told, strict=True) if told]
    held = {level for t in terms if t.column == "sex" for level in (t.level, t.reference)}
    assert held == {f"site {99 - index}" for index in range(12)}
