"""From an unedited draft to the file's cells, with and without differential privacy."""

import pandas as pd
import pytest

from tests.data.kinds.hospital import CODES, SYMPTOMS, drafted, released, values

REAL = values().astype(object).map(str, na_action="ignore")


@pytest.fixture(scope="module")
def draft(tmp_path_factory):
    return drafted(values(), tmp_path_factory.mktemp("draft"))


@pytest.fixture(scope="module")
def files(draft, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    return {model: released(draft[0], model, folder) for model in ("boosted", "privbayes")}


@pytest.fixture(params=["boosted", "privbayes"])
def file(request, files):
    return files[request.param]


def numbers(cells):
    return pd.to_numeric(cells, errors="coerce").dropna()


@pytest.mark.parametrize(
    ("name", "limit"), [("age", "90+"), ("troponin", "<3"), ("troponin", ">1000")]
)
def test_a_limit_keeps_its_share(files, name, limit):
    share = (files["boosted"][name] == limit).mean()
    assert share == pytest.approx((REAL[name] == limit).mean(), abs=0.01)


def test_numbers_stay_between_their_limits(file, files):
    assert (file["age"] == "90+").mean() == pytest.approx(1 / 7, abs=0.06)
    assert file["age"].str.fullmatch(r"[0-8]?\d|90\+").all()
    assert file["troponin"].str.fullmatch(r"<3|>1000|\d+(\.\d)?").all()
    assert numbers(file["troponin"]).between(3, 1000).all()
    assert numbers(files["boosted"]["troponin"]).max() > 900


def test_codes_are_the_sources_own(file, files):
    assert set(file["diag"]) <= {*CODES, "Other (rare)"} and {"250.0", "250.00"} <= set(
        file["diag"]
    )
    assert set(files["boosted"]["marital"]) == {"1", "2", "3", "77", "99"}


def test_doses_keep_their_grid_and_unit(file):
    assert file["dose"].str.endswith(" mg").all()
    doses = file["dose"].str.removesuffix(" mg").astype(float)
    assert (doses % 2.5 == 0).all() and doses.nunique() > 20


def test_a_stray_code_is_pointed_at_and_nothing_lies_between(draft, file, files):
    assert "`pulse` has 7 cells with 999" in draft[1]
    assert not numbers(file["pulse"]).between(200, 998).any()
    assert 3 <= (files["boosted"]["pulse"] == "999").sum() <= 14


def test_an_operation_ends_after_it_starts_even_past_midnight(files):
    cut, suture = (pd.to_timedelta(files["boosted"][name] + ":00") for name in ("cut", "suture"))
    minutes = (suture - cut).dt.total_seconds() / 60 % 1440
    assert minutes.between(1, 220).all()
    assert (suture < cut).mean() == pytest.approx((REAL["suture"] < REAL["cut"]).mean(), abs=0.015)


def test_visits_keep_to_the_clinics_hours(file):
    seen = pd.to_datetime(file["seen"]).dt
    assert set(seen.weekday) == set(range(5)) and (seen.minute % 15 == 0).all()
    assert seen.hour.between(8, 15).mean() > 0.95


def test_dates_as_numbers_are_dates_and_day_cases_keep_their_share(file):
    admitted, left, born = (
        pd.to_datetime(file[n]) for n in ("admitted", "left_date", "birth_date")
    )
    assert admitted.dt.year.between(2020, 2023).mean() > 0.95 and (born.dt.dayofyear == 1).all()
    assert (left == admitted).mean() == pytest.approx(0.4, abs=0.06) and (left >= admitted).all()


def test_each_option_keeps_its_share(files):
    real, made = (rows["symptoms"].str.get_dummies(";").mean() for rows in (REAL, files["boosted"]))
    assert tuple(made.index) == SYMPTOMS and (made - real).abs().max() < 0.02


def test_one_label_has_one_spelling(draft, file):
    assert set(file["ward"]) == {"Neuro", "Surgery"} and "3 labels that another" in draft[1]


def test_what_only_a_few_patients_have_is_in_neither_the_request_nor_the_file(tmp_path):
    rows = values(600)[["y", "troponin", "pulse", "symptoms", "ward", "diag"]].iloc[4:]
    rows.loc[10:11, ["troponin", "symptoms", "diag"]] = "<0.07", "fever;leprosy", "042.1"
    rows.loc[10:12, "ward"] = ["Isolation", "ISOLATION", "Isolation"]
    request, _ = drafted(rows, tmp_path)
    text = released(request, "boosted", tmp_path).to_csv(index=False)
    for secret in ("<0.07", "leprosy", "042.1", "Isolation"):
        assert secret not in text and secret not in request.model_dump_json()
    assert ",999," not in text
