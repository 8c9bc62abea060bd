"""An id is found whatever its spelling and name, and a missing quasi-identifier is mentioned."""

import numpy as np
import pytest

from benchmarks.untidy_cohorts import ID_SPELLINGS, repeated, ward
from gatekeeper.cohort.table import load_cohort
from gatekeeper.core.errors import InputError
from gatekeeper.core.request import Source
from gatekeeper.drafting import Choices, compose


def drafted(rows, folder):
    rows.to_csv(folder / "extract.csv", index=False)
    return compose(Source(path=str(folder / "extract.csv")), Choices(target="y"))


def visits(spelling="short"):
    rng = np.random.default_rng(0)
    rows = repeated(ward(400, rng), rng)
    return rows.assign(v1=rows.pop("person").map(ID_SPELLINGS[spelling]))


def coded(rows):
    rows = rows.assign(sex=np.where(rows["sex"] == "F", 1, 2))
    return rows.rename(columns={"sex": "v2", "age": "v3", "height": "v4"})


@pytest.mark.parametrize("spelling", ID_SPELLINGS)
def test_the_draft_finds_it_and_a_request_that_releases_it_is_told(tmp_path, spelling):
    request = drafted(visits(spelling), tmp_path).request
    assert request.patient_id == "v1"
    kind = "category" if spelling in ("prefixed", "hashed") else "number"
    released = request.columns["v1"].model_copy(update={"role": "other", "type": kind})
    request = request.model_copy(update={"columns": request.columns | {"v1": released}})
    with pytest.raises(InputError, match="`v1` looks like a patient id"):
        load_cohort(request)
    table = load_cohort(request.model_copy(update={"one_row_per_patient": True}))
    assert [w.cause for w in table.warnings if "`v1` looks like an id" in w.cause]


def test_coded_names_hide_no_id_and_bring_a_warning_about_quasi_identifiers(tmp_path):
    draft = drafted(coded(visits()), tmp_path)
    assert draft.request.patient_id == "v1"
    assert ["No column is a quasi-identifier" in w.cause for w in draft.warnings] == [True]
    assert drafted(visits(), tmp_path).warnings == ()


def test_a_number_with_bands_worked_out_from_it_is_no_id(tmp_path):
    rows = coded(ward(1500, np.random.default_rng(0))).drop(columns="person")
    days = np.random.default_rng(1).integers(0, 700, len(rows))
    rows = rows.assign(v5=days, v6=days // 30, v7=days // 7)
    assert drafted(rows, tmp_path).request.patient_id is None
