"""What every entry of the catalogue promises."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from gatekeeper.cohort.clean import POOLED
from gatekeeper.core.errors import InputError
from gatekeeper.core.record import PrivacyBudget
from gatekeeper.core.schema import Domain
from gatekeeper.synthesis.models.catalogue import CATALOGUE
from tests.generators.tables import awkward, generate, job_for, labels

PLAIN = [name for name, entry in CATALOGUE.items() if not entry.differentially_private]


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    """The contract holds however little a network has learnt."""
    for module in ("sdv_models", "wgan", "tabdiff.training"):
        monkeypatch.setattr(f"gatekeeper.synthesis.models.{module}.steps_for", lambda *_: 3)


def awkward_job(model):
    budget = PrivacyBudget(epsilon=8, delta=1e-6) if model not in PLAIN else None
    public = {"=age.years": Domain(low=20.5, high=89)}
    return job_for(awkward(), "fell", public=public, rows=137, budget=budget)


@pytest.mark.parametrize("model", CATALOGUE)
def test_rows_have_the_count_types_and_values_asked_for(model):
    job = awkward_job(model)
    rows = generate(model, job).rows

    assert rows.index.equals(pd.RangeIndex(137))
    assert list(rows.dtypes.items()) == list(job.train.dtypes.items())
    assert rows["=age.years"].dropna().between(20.5, 89).all()
    for column in job.schema.columns:
        drawn, real = rows[column.name], job.train[column.name]
        if column.is_categorical:
            assert set(drawn) <= set(real) | (set() if model in PLAIN else {None, POOLED})
            continue
        if column.type == "integer":
            assert (drawn.dropna() % 1 == 0).all()
        if column.type == "date":
            assert drawn.dropna().equals(drawn.dropna().dt.normalize())
        if model in PLAIN:  # a private model may not know the real range
            assert drawn.dropna().between(real.min(), real.max()).all()
            assert real.isna().any() or drawn.notna().all()


@pytest.mark.parametrize("model", PLAIN)
def test_the_seed_alone_decides_the_rows_and_none_holds_a_patients_value(model):
    job = awkward_job(model)
    first = generate(model, job).rows
    np.random.seed(99)
    torch.manual_seed(99)

    assert not generate(model, replace(job, seed=2)).rows.equals(first)
    pd.testing.assert_frame_equal(generate(model, job).rows, first, check_exact=True)
    assert not first["huge"].isin(job.train["huge"]).any()


@pytest.mark.parametrize("model", PLAIN)
@pytest.mark.parametrize("values", [np.arange(80.0), labels(["a", "b"] * 40), labels(["a"] * 80)])
def test_a_table_of_one_kind_of_column_keeps_its_size(model, values):
    rows = generate(model, job_for(pd.DataFrame({"only": values}), "only")).rows
    assert rows.shape == (80, 1)
    assert rows["only"].isin(values).all()


@pytest.mark.parametrize("model", [name for name in PLAIN if CATALOGUE[name].most_regularisation])
def test_the_top_of_the_ladder_is_another_model(model):
    job, top = awkward_job(model), CATALOGUE[model].most_regularisation
    assert not generate(model, replace(job, regularisation=top)).rows.equals(
        generate(model, job).rows
    )


def test_a_missing_gpu_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="CUDA"):
        generate("ctgan", replace(awkward_job("ctgan"), device="cuda"))


def test_the_catalogue_is_light_to_import():
    check = "import sys, gatekeeper.synthesis.models.catalogue; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


@pytest.mark.parametrize("entry", CATALOGUE.values(), ids=CATALOGUE)
def test_expected_time_grows_with_effort_and_at_most_linearly_with_rows(entry):
    quick, standard, full = (
        entry.expected_seconds(9_000, 20, e) for e in ("quick", "standard", "full")
    )
    assert 0 < quick <= standard <= full
    assert standard < entry.expected_seconds(90_000, 20, "standard") <= 10 * standard
