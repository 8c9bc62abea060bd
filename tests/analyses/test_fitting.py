import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.formula import api as formulas

from benchmarks.solvers import verdicts
from gatekeeper.analyses.fitting import real_fits
from gatekeeper.analyses.planning import Unfittable
from gatekeeper.evaluation.metrics.agreement import analysis_results, estimates_finding
from tests.analyses.trial import COX, LINEAR, LOGISTIC, cohort_of, declared, simulated, trial

ROWS = simulated(300, 0)
PLAIN = ROWS.rename(columns={"trial arm": "arm", "d.time": "time"}).dropna()
STRATA = (PLAIN.sex + PLAIN.arm.astype(str)).to_numpy()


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


@pytest.mark.parametrize(
    ("ours", "library"),
    [
        (
            "linear: log(d.time) ~ treated * sex + I(age**2) + bs(change, df=4)",
            lambda: formulas.ols(
                "np.log(time) ~ treated + sex + I(age**2) + bs(change, df=4) + treated:sex", PLAIN
            ),
        ),
        (
            "poisson: died ~ C(trial arm, reference=2) + I(age >= 65) + offset(log(d.time))",
            lambda: formulas.poisson(
                "died ~ C(arm, Treatment(2)) + I(age >= 65)", PLAIN, exposure=PLAIN.time
            ),
        ),
        (
            "cox: d.time, died ~ age + age:treated + strata(sex, trial arm)",
            lambda: PHReg.from_formula(
                "time ~ age + age:treated", PLAIN, "died", strata=STRATA, ties="efron"
            ),
        ),
    ],
)
def test_a_formula_gives_the_librarys_terms(ours, library):
    model = library().fit(disp=0)
    expected = np.column_stack([model.params, model.bse])["cox" not in ours :]
    found = [figures(c) for c in contrasts(ROWS.dropna(), declared(ours))]
    assert np.array(sorted(found)) == pytest.approx(np.array(sorted(expected.tolist())), rel=1e-4)


def test_kaplan_meier_is_the_librarys():
    found = contrasts(ROWS, declared("km: d.time, died ~ sex"))
    assert {c.level for c in found} == {"F", "M"}
    for point in found:
        own = ROWS[ROWS["sex"] == point.level]
        curve = KaplanMeierFitter().fit(own["d.time"], own["died"])
        table = curve.event_table.loc[: point.time]
        greenwood = (table.observed / table.at_risk / (table.at_risk - table.observed)).sum()
        share = curve.predict(point.time)
        assert figures(point) == pytest.approx([share, share * greenwood**0.5])


def test_skewed_covariates_converge_to_a_second_solvers_estimates():
    assert {verdict for seed in range(8) for verdict in verdicts(seed)} == {"agrees"}


@pytest.mark.parametrize("formula", ["logistic: died ~ change", "cox: d.time, died ~ age"])
def test_a_term_that_separates_the_outcomes_has_no_estimate(formula):
    rows = ROWS.assign(change=ROWS["died"] * 20 + ROWS["change"] / 2, age=-ROWS["d.time"])
    rows = rows.assign(**dict.fromkeys(["age", "d.time"], rows.index + 1.0))
    with pytest.raises(Unfittable, match="no finite estimate"):
        real_fits(cohort_of(rows, declared(formula)), 5)


def test_clustered_cox_errors_are_the_librarys():
    rows = ROWS.assign(**{"d.time": ROWS["d.time"] + np.arange(300) / 1000}).dropna()
    patients = np.arange(len(rows)) // 3
    frame = rows[list(COX.columns)].assign(patient=patients)
    model = CoxPHFitter().fit(frame, "d.time", "died", cluster_col="patient")
    per_unit = contrasts(rows.reset_index(drop=True), COX, patients)[-1]
    assert figures(per_unit)[1] == pytest.approx(model.standard_errors_["trial arm"], rel=0.01)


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
        real_fits(cohort_of(rows, LINEAR), 5)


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
    real = real_fits(cohort_of(rows, LINEAR), 5)[0]
    shown = [e for e, flag in zip(real.plan.estimands, real.reported, strict=True) if flag]
    held = {level for e in shown if e.term == "sex" for level in (e.level, e.reference)}
    assert held == {f"site {99 - index}" for index in range(12)}


@pytest.mark.parametrize(
    ("formula", "changes"),
    [
        ("linear: change ~ age", {"age": ROWS["age"].mask(ROWS.index == 7, 9999)}),
        ("linear: change ~ sex", {"change": ROWS["change"].mask(ROWS.index == 7, 9999)}),
        ("linear: change ~ age + d.time", {"d.time": ROWS["age"] + (ROWS.index == 7)}),
        ("poisson: change ~ sex", {"change": np.append(5000.0, np.arange(299) % 2)}),
    ],
)
def test_a_difference_that_is_one_patients_value_is_refused(formula, changes):
    with pytest.raises(Unfittable, match="rests on fewer"):
        real_fits(cohort_of(ROWS.assign(**changes), declared(formula)), 5)


def test_a_spline_of_a_skewed_column_withholds_only_its_thin_tail():
    rows = ROWS.assign(age=np.random.default_rng(0).lognormal(0, 0.8, 300))
    (result,) = analysis_results(trial(rows, rows, declared("linear: change ~ bs(age, df=4)")))
    assert [c.level for c in result.contrasts] == ["[1]", "[2]", "[3]"] and result.levels_withheld
