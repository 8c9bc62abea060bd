import numpy as np
import pandas as pd
import pytest

from gatekeeper.core.errors import GatekeeperError
from gatekeeper.core.schema import Column, Schema
from gatekeeper.synthesis.models.encoding.compact import compact
from gatekeeper.synthesis.models.encoding.scale import Grid, learn_scale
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
        assert ((rows[name] - real[name]).abs() <= 1e-6 * real[name].abs()).sum() > 0.97 * real[
            name
        ].count()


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
