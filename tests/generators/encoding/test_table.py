import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri
from sklearn.metrics import roc_auc_score

from gatekeeper.core.errors import GatekeeperError
from gatekeeper.core.schema import Column, Schema
from gatekeeper.synthesis.models.encoding.compact import compact
from gatekeeper.synthesis.models.encoding.scale import Grid, find_grid, learn_scale
from gatekeeper.synthesis.models.encoding.table import encode, encoded_model
from gatekeeper.synthesis.models.job import Job
from tests.generators.tables import awkward, job_for, ward


def synthesise(job, model):
    return encoded_model(model)(job)


def unchanged(encoded, rows, job, rng):
    return encoded.filled(rng)


def through_compact(encoded, rows, job, rng):
    view = compact(encoded, 20, rng)
    assert max(view.sizes) <= 20
    return view.expand(view.scores, view.codes, rng)


def test_labels_gaps_and_point_masses_come_back():
    real = awkward(2_000)
    rows = synthesise(job_for(real, "fell"), unchanged).rows

    exact = ["constant", "empty", 'Größe "x"', "code", "site", "blank", "fell"]
    pd.testing.assert_frame_equal(rows[exact], real[exact])
    pd.testing.assert_frame_equal(rows.isna(), real.isna())
    assert (rows["cost"] == 0).equals(real["cost"] == 0)
    assert rows["cost"].equals(rows["cost"].round(2))
    for name in ("=age.years", "cost", "tiny", "huge"):
        known, back = np.sort(real[name].dropna()), rows[name].dropna()
        moved = np.searchsorted(known, back) - np.searchsorted(known, real[name].dropna())
        assert np.quantile(np.abs(moved), 0.97) < 0.025 * len(known)


@pytest.mark.parametrize("lattice", [0.01, 0.1990625])
def test_many_columns_shapes_do_not_trace_their_patients(lattice):
    rng, scores, evenly = np.random.default_rng(0), 0, ndtri((np.arange(1000) + 0.5) / 1000)
    for _ in range(30):
        values = (rng.lognormal(1.5, 0.4, 21_000) / lattice).round() * lattice
        grid = find_grid(values := values.round(4), temporal=False)
        made = learn_scale(values[:1000], np.arange(1000), grid, 5).decode(evenly)
        edges = np.unique(np.quantile(values, np.linspace(0, 1, 21)[1:-1])) + lattice / 2
        bars, drawn = (np.searchsorted(edges, each) for each in (values, made))
        scores += (np.bincount(drawn, minlength=len(edges) + 1) / np.bincount(bars))[bars]
        assert np.mean(made) == pytest.approx(values[:1000].mean(), rel=0.01)
    assert roc_auc_score(np.arange(21_000) < 1000, scores) < 0.62  # exact histograms give 0.7


@pytest.mark.parametrize("rung", [0, 2])
def test_nothing_lies_between_a_few_grades(rung):
    grades = np.repeat([0, 0.5, 1], [280, 12, 8])
    scale = learn_scale(grades, np.arange(300), Grid(decimals=1), 5, smoothing=1 + 2 * rung)
    assert set(scale.decode(np.linspace(-4, 4, 500))) == {0, 0.5, 1}


def test_a_few_tariffs_beside_many_zeros_reach_a_network_as_labels():
    rng = np.random.default_rng(0)
    charge = np.where(rng.random(4000) < 0.8, 0, rng.choice(np.arange(1, 11) * 137.0, 4000))
    real = pd.DataFrame({"charge": charge, "weight": rng.normal(70, 9, 4000).round(1)})
    job = Job(
        Schema(columns=[Column(name=n, type="number") for n in real]), real, np.arange(4000), 10, 0
    )
    view = compact(encode(job, rng)[0], 20, rng)
    assert view.sizes == [11] and view.scores.shape[1] == 1


def test_grouped_codes_are_all_still_drawn():
    real = awkward(4_000)
    rows = synthesise(job_for(real, "fell"), through_compact).rows
    assert rows["code"].nunique() > 290
    assert rows["fell"].equals(real["fell"])


def test_a_date_that_is_a_sum_gets_no_field():
    fields = [
        len(encode(job_for(table, "fell"), np.random.default_rng(0))[0].fields)
        for table in (ward(), ward().drop(columns="discharged"))
    ]
    assert fields[0] == fields[1]


def test_one_patients_repeated_value_is_no_point_mass():
    values = np.concatenate([np.full(100, 0.123456), np.random.default_rng(0).random(400)])
    patients = np.concatenate([np.zeros(100, int), np.arange(1, 401)])
    job = job_for(pd.DataFrame({"x": values}), "x", patients=patients)
    rows = synthesise(job, lambda encoded, n, job, rng: rng.standard_normal((n, 1))).rows
    assert not (rows["x"] == 0.123456).any()


def test_a_number_that_too_few_patients_have_stays_empty():
    real = ward(100).assign(rare=[1.5, 2.5] + [np.nan] * 98)
    assert synthesise(job_for(real, "fell"), unchanged).rows["rare"].isna().all()


def test_a_subsample_takes_whole_patients():
    job = job_for(ward(600), "fell", patients=np.arange(600) // 6)
    kept = encode(job, np.random.default_rng(0))[0].at_most(100)
    assert np.bincount(kept.patients).tolist() == [6] * 17


def test_a_diverged_model_yields_no_rows():
    with pytest.raises(GatekeeperError, match="diverged"):
        synthesise(job_for(ward(100), "fell"), lambda encoded, *_: encoded.matrix * np.nan)
