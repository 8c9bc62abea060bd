"""One patient's many rows reach neither a model nor the real side of a metric."""

import numpy as np
import pandas as pd
import pytest

from gatekeeper.cohort.cohort import Cohort
from gatekeeper.cohort.patient_weight import counted_rows
from gatekeeper.core.request import Request, Source
from gatekeeper.core.schema import Schema
from gatekeeper.evaluation.attacks.held_values import held_values
from gatekeeper.evaluation.metrics.catalogue import measure
from gatekeeper.evaluation.metrics.floors import floor_findings
from gatekeeper.evaluation.trial import Trial
from gatekeeper.synthesis.recipe import Recipe
from gatekeeper.synthesis.synthesise import TrainingSet, synthesise
from tests.metrics.cohorts import patients, split


@pytest.mark.parametrize(
    "visits",
    [np.ones(500, int), np.arange(300) % 16 + 1, np.random.default_rng(0).geometric(0.6, 20_000)],
)
def test_ordinary_visits_all_count(visits):
    assert counted_rows(np.repeat(np.arange(len(visits)), visits), 5).all()


@pytest.mark.parametrize(("frequent", "kept"), [(1, 4), (20, 28)])
def test_frequent_patients_keep_a_few_rows_and_the_others_all(frequent, kept):
    owners = np.repeat(np.arange(10_000), [500] * frequent + [1] * (10_000 - frequent))
    counts = np.bincount(owners[counted_rows(owners, 5)])
    assert set(counts[:frequent]) == {kept} and set(counts[frequent:]) == {1}


@pytest.fixture
def real(tmp_path):
    rows, owners = patients(1200, 1), np.maximum(np.arange(1200) - 300, 0)
    rows.loc[:300, ["age", "=Größe.cm"]] = 37, 183.0
    return split(tmp_path, 1200, train=rows, train_patients=owners)


def test_a_model_shows_no_spike(real):
    terms = dict.fromkeys(["purpose", "recipient", "legal_basis", "ethics_reference"], "x")
    request = Request.model_construct(data=Source(), columns={}, target="fell", **terms)
    training = TrainingSet(
        Cohort.flat(real.schema, real.train, real.train_patients, request.rules), 5
    )
    recipe = Recipe(name="b", model="boosted", title="b", effort="quick")
    rows = synthesise(recipe, training, 0).cohort.records
    assert len(rows) == 1200 and (rows["age"] == 37).mean() < 0.035


def test_a_file_without_the_spike_loses_no_fidelity(real, tmp_path):
    rows = patients(1200, 3)
    spiked, plain = (Trial.from_rows(r, rows) for r in (real, split(tmp_path, 1200)))
    for figure in (
        lambda c: floor_findings(c)[-1].value,
        lambda c: measure(c, ["column_shapes"])[0].value,
    ):
        assert figure(spiked) == pytest.approx(figure(plain), abs=0.01)


def test_only_a_few_patients_make_a_spike_and_a_panel_counts_as_one_hit():
    def flagged(real, shown, whose):
        rows = pd.concat([usual, pd.DataFrame(real)], ignore_index=True)
        held = held_values(rows[["day"]], rows["patient"].to_numpy(), 5, Schema(columns=()))["day"]
        made = pd.concat([usual, pd.DataFrame({"patient": whose, "day": [7.0] * shown})])
        return held.pointing(made["day"], counted_rows(made["patient"].to_numpy(), 5)).any()

    # Each of 400 patients has a panel of 20 rows, on a day that four others share.
    patients = np.arange(400).repeat(20)
    usual = pd.DataFrame({"patient": patients, "day": patients // 5 * 1.0})
    one = {"patient": [400] * 900, "day": 7.0}
    ten = {"patient": np.arange(400, 410).repeat(900), "day": 7.0}
    assert flagged(one, 900, 400 + np.arange(900))
    assert not flagged(ten, 9000, 400 + np.arange(9000))
    assert not flagged(one, 400, 400 + np.arange(20).repeat(20))
