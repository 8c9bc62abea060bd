"""Cells that are a word or numbers in a pattern, from an unedited draft to the released bytes."""

import numpy as np
import pandas as pd
import pytest

from gatekeeper.cohort.external_file import read_synthetic
from gatekeeper.cohort.extract import read_extract
from gatekeeper.cohort.linked.writing import released_tables
from gatekeeper.cohort.table import load_cohort
from gatekeeper.core.errors import InputError
from gatekeeper.core.kinds import Quantity
from gatekeeper.core.record import Record
from gatekeeper.core.request import ColumnSpec, Output, Source
from gatekeeper.evaluation.attacks.written_files import WrittenFile, check_written
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.documents import load_request
from gatekeeper.formats.parse import parse
from gatekeeper.formats.store import read_table, write_table
from gatekeeper.formats.write import write_release
from gatekeeper.synthesis.recipe import Recipe
from gatekeeper.synthesis.synthesise import TrainingSet, synthesise
from tests.commands import QUICK, drafted, edited, gatekeeper, trial_site
from tests.data.kinds import hospital

pytestmark = pytest.mark.usefixtures("unsteered")

N = 2000


def clinic(n=N, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.integers(25, 85, n)
    high = rng.normal(100 + 0.6 * age, 12).round().astype(int)
    low = (0.55 * high + rng.normal(5, 5, n)).round().astype(int)
    glucose, dipstick = rng.lognormal(1.7, 0.18, n), rng.random(n)
    start = pd.Timestamp("2016") + pd.to_timedelta(rng.integers(0, 2000, n), "D")
    stop = start + pd.to_timedelta(rng.integers(10, 200, n), "D")
    onset = (pd.Timestamp("2001") + pd.to_timedelta(rng.integers(0, 5000, n), "D")).astype(str)
    grams = rng.random(n) < 0.25
    rows = pd.DataFrame({
        "patient_id": [f"{10_000 + 7 * k}A" for k in range(n)],
        "age": age,
        "sex": rng.choice(["F", "M"], n),
        "y": (age + rng.normal(0, 8, n) > 55).astype(int),
        "rr": [f"{a}/{b}" for a, b in zip(high, low, strict=True)],
        "glucose": np.where(rng.random(n) < 0.2, glucose.round(1), (18 * glucose).round()),
        "albumin": np.select(
            [dipstick < 0.3, dipstick < 0.4], ["negativ", "Spur"], rng.gamma(3, 20, n).round(1)
        ),
        "dose": np.where(
            grams,
            [f"{v} g" for v in rng.integers(11, 40, n) / 10],
            [f"{v} mg" for v in rng.integers(50, 900, n)],
        ),
        "onset": [day[:k] for day, k in zip(onset, rng.choice([10, 10, 10, 7, 4], n), strict=True)],
        "start": start.astype(str),
        "stop": np.where(rng.random(n) < 0.25, "9999-12-31", stop.astype(str)),
    })  # fmt: skip
    rows.loc[:1, "albumin"], rows.loc[2, "rr"] = "hämolytisch", "299/199"
    return rows


def cells(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False, na_values=[""])


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    request, site = drafted(clinic(), folder, "--target", "y"), trial_site(folder / "site")
    gatekeeper("run", request, "--site", site, "--out", folder / "run", "--keep-work", *QUICK)
    return folder / "run"


@pytest.fixture(scope="module")
def request_(tmp_path_factory):
    return hospital.drafted(clinic(1200), tmp_path_factory.mktemp("draft"))[0]


def assert_well_formed(file):
    assert file["rr"].str.fullmatch(r"\d+/\d+").all()
    assert file["albumin"].str.fullmatch(r"negativ|Spur|\d+(\.\d)?").all()
    assert file["dose"].str.fullmatch(r"\d+ mg|\d(\.\d)? g").all()
    assert not file["glucose"].astype(float).between(12, 45).any()


def test_the_released_cells_keep_their_forms_and_shares(ran):
    file, real = cells(ran / "release/synthetic.csv"), clinic()
    assert list(file) == list(real)[1:]
    assert_well_formed(file)
    high, low = file["rr"].str.split("/", expand=True).astype(int).T.to_numpy()
    assert np.corrcoef(high, low)[0, 1] > 0.7 and (high > low).all() and high.max() < 200
    for name, pattern in {
        "albumin": "negativ", "dose": r".* g", "onset": r"\d{4}-\d\d", "stop": "9999-12-31"
    }.items():  # fmt: skip
        share = real[name].str.fullmatch(pattern).mean()
        assert file[name].str.fullmatch(pattern).mean() == pytest.approx(share, abs=0.04)
    ended = file[file["stop"] != "9999-12-31"]
    days = (pd.to_datetime(ended["stop"]) - pd.to_datetime(ended["start"])).dt.days
    assert days.between(0, 210).mean() > 0.97


def test_the_record_counts_what_was_protected_in_every_part(ran):
    record = Record.model_validate_json((ran / "audit/record.json").read_bytes())
    treated = {column.name: column for column in record.cohort.columns}
    assert list(treated) == list(clinic()) and record.file.columns == len(treated) - 1
    assert treated["albumin"].pooled_categories == 1


def test_the_work_files_have_the_columns_of_the_release(ran):
    file = cells(ran / "release/synthetic.csv")
    candidate = pd.read_parquet(ran / "work/candidates/boosted.parquet")
    assert list(candidate) == list(file)
    assert_well_formed(candidate)
    assert set(pd.read_parquet(ran / "work/train.parquet")["rr"]) <= set(clinic()["rr"])


def test_some_of_them_are_reissued_as_they_are_spelt(ran, tmp_path):
    request = drafted(clinic().drop(columns="dose"), tmp_path, "--target", "y")
    site, file = ran.parent / "site", cells(ran / "release/synthetic.csv").drop(columns="dose")
    assert gatekeeper("check", request, "--site", site)["columns"] == len(file.columns)
    reply = gatekeeper("run", request, "--site", site, "--out", tmp_path / "run", *QUICK)
    assert reply["basis"] == "reissue" and cells(reply["file"]).equals(file)


def test_a_private_model_gives_whole_cells_too(request_, tmp_path):
    file = hospital.released(request_, "privbayes", tmp_path)
    for name, pattern in {"rr": r"\d+/\d+", "dose": r"[\d.]+ m?g", "onset": r"[\d-]+"}.items():
        assert file[name].str.fullmatch(pattern).eq(True).mean() > 0.9
    assert "hämolytisch" not in {*file["albumin"], *map(str, request_.columns["albumin"].forms)}


def test_a_child_table_keeps_its_mixed_cells(tmp_path):
    rows = clinic(900)
    people = rows[["patient_id", "age", "sex"]].head(300)
    visits = rows[["patient_id", "start", "rr", "glucose", "albumin", "dose"]]
    visits.assign(patient_id=np.resize(people["patient_id"], 900)).to_csv(
        tmp_path / "v.csv", index=False
    )
    request = load_request(drafted(people, tmp_path, "--table", f"visits={tmp_path / 'v.csv'}"))
    real = read_extract(request)
    recipe = Recipe(
        name="arf",
        model="arf",
        title="ARF",
        effort="quick",
    )
    made = synthesise(recipe, TrainingSet(real.cohort, 5, "quick"), seed=0).cohort
    child = released_tables(made, real, frozenset())[1]
    path = write_release(child.rows, child.schema, request.output, Dialect(), tmp_path)
    assert list(cells(path)) == list(visits)
    assert_well_formed(cells(path))
    file = WrittenFile(
        path, Dialect(), child.schema, child.real, child.real_patients, child.patients
    )
    assert check_written([file], (), 5).upper == 0


@pytest.mark.parametrize("format", ["csv", "xlsx", "parquet"])
def test_the_last_check_looks_inside_the_cells(request_, tmp_path, format):
    request = request_.model_copy(update={"output": Output(format=format)})
    table = load_cohort(request)
    real, fresh = table.rows[:600], table.rows[600:].reset_index(drop=True)

    def flagged(rows):
        path = hospital.written(request, table, rows, tmp_path)
        file = WrittenFile(path, Dialect(), table.schema, real, np.arange(600))
        return check_written([file], table.identifiers, 5).parts

    assert flagged(fresh) == {}
    fresh.loc[0, "albumin [form]"], fresh.loc[1, "dose [form]"] = "hämolytisch", "10007A"
    assert flagged(fresh) == {"albumin": 1, "dose": 1}


def test_the_parts_survive_the_work_folder(request_, tmp_path):
    table = load_cohort(request_)
    write_table(table.rows, table.schema, tmp_path / "rows.parquet")
    pd.testing.assert_frame_equal(read_table(tmp_path / "rows.parquet", table.schema), table.rows)


def test_an_outside_file_is_taken_apart_like_the_real_one(request_, tmp_path):
    """Or a copy of a real row could hide from the attacks behind another spelling."""
    table, copies = load_cohort(request_), clinic(1200)
    copies["rr"], copies["dose"] = copies["rr"].str.replace("/", " / "), copies["dose"].str.upper()
    copies.to_csv(tmp_path / "copies.csv", index=False)
    rows, _ = read_synthetic(request_, tmp_path / "copies.csv", table)
    pd.testing.assert_frame_equal(rows, table.rows)


def test_the_sources_dialect_spells_every_form(tmp_path):
    rows = clinic(400)[["y", "albumin", "dose", "onset", "stop"]][2:]
    for name in ("onset", "stop"):
        rows[name] = rows[name].str.split("-").str[::-1].str.join(".")
    for name in ("albumin", "dose"):
        rows[name] = rows[name].str.removesuffix(".0").str.replace(".0 ", " ").str.replace(".", ",")
    request, _ = hospital.drafted(rows, tmp_path, sep=";")
    request = request.model_copy(update={"output": Output(dialect="source")})
    table = load_cohort(request)
    path = hospital.written(request, table, table.rows, tmp_path)
    assert path.read_text() == (tmp_path / "extract.csv").read_text()


@pytest.fixture
def read(tmp_path):
    def read(texts, name="x", spec=None, **settings):
        path = tmp_path / "table.csv"
        pd.DataFrame({"hb": 12.5, name: texts}).to_csv(path, index=False)
        return parse(Source(path=str(path), **settings), spec and {name: spec})

    return read


PAIRS = np.random.default_rng(0).integers((24, 0), (43, 7), (300, 2))
DAYS = [f"2019-03-{day}" for day in range(10, 30)]


@pytest.mark.parametrize(
    ("texts", "forms"),
    [
        ([f"{a}+{b}" if b else f"{a}" for a, b in PAIRS], ["#+#", "#"]),
        ([f"{a}w {b}d" for a, b in PAIRS], ["#w #d"]),
        ([f"{a} x {b + 0.5} mm" for a, b in PAIRS], ["# x # mm"]),
        ([f"{a + 90} / {b + 70} mmHg" if b else "n.m." for a, b in PAIRS], ["# / # mmHg", "n.m."]),
        ([f"{a}.{b} °C" if b else f"{a + 60}°F" for a, b in PAIRS], ["# °C", "#°F"]),
        ([f"{a}" if b > 2 else ("neg", "NEG", "++")[b] for a, b in PAIRS], ["#", "NEG", "++"]),
        ([*DAYS, "2019-03-00", "UN-UNK-2018", "Mar 2019"], ["#", "YYYY-MM", "YYYY"]),
        ([*DAYS, *["ongoing"] * 5, "2999-12-31"], ["#", "2999-12-31", "ongoing"]),
        ([f"19{a}-0{b + 1}" for a, b in PAIRS], ["YYYY-MM"]),
        ([f"RR {a + 90}/{b + 70} mm Hg" for a, b in PAIRS], ["RR #/# mm Hg"]),
        ([f"{a}:{b}" for a, b in PAIRS], ["#:#"]),
        ([f"{a}/45" for a, _ in PAIRS], ["#/45"]),
        ([f"{a}.{b}C" if b else f"{a + 60}.5F" for a, b in PAIRS], ["#C", "#F"]),
        ([f"{a}" if b else f"ca. {a}" for a, b in PAIRS], ["#", "ca. #"]),
        ([f"{a}" if b else "2-5" for a, b in PAIRS], ["#", "2-5"]),
        ([f"{a}" if b else "ND" for a, b in PAIRS], ["#", "ND"]),
        ([f"{a}" if b else "tru\u0308b" for a, b in PAIRS], ["#", "trüb"]),
        ([*map(str, range(20)), *["negative"] * 300], ["#", "negative"]),
        ([*DAYS, "1900-01-01"], ["#", "1900-01-01"]),
    ],
)
def test_the_forms_are_recognised(read, texts, forms):
    parsed = read(texts)
    found = [form.pattern.casefold() for form in parsed.forms["x"]]
    assert found == [form.casefold() for form in forms]
    assert {label.casefold() for label in parsed.parts["x [form]"]} == set(found)


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("band", [f"{5 * k}-{5 * k + 4}" for k in range(18)] * 9),
        ("x", [f"{2020 + k % 4}/{k}" for k in range(300)]),
        ("x", [f"{20 + k % 4}/{100 + k // 4}" for k in range(300)]),
        ("x", [f"{k}{'AB'[k % 2]}" for k in range(10_000, 10_300)]),
        ("x", [*map(str, range(400, 500)), *["V57", "none given"] * 9]),
        ("ward_code", [*map(str, range(30)), *["ICU"] * 9]),
        ("x", [f"{a} High Street" for a, _ in PAIRS]),
        ("x", [*(f"Ward {a}" for a, _ in PAIRS), "7"]),
        ("x", [f"Aspirin {a} mg" for a, _ in PAIRS]),
        ("x", [f"{k}" for k in range(200_001, 200_400)]),
        ("x", [f"1970-01-{day:02}" for day in range(1, 30)]),
        ("x", [*DAYS, "2109-03-03"]),
        ("shifted", [f"{year}-12-{year % 2 + 30}" for year in range(2100, 2200)]),
        ("x", ["0", "1", "2", "3", "refused"] * 9),
    ],
)
def test_bands_codes_and_ids_have_no_forms(read, name, texts):
    assert not read(texts, name).forms


@pytest.mark.parametrize(
    "spellings",
    [
        ("%d/%m/%Y", "%m/%Y", "%Y"),
        ("%m/%d/%Y", "%m/99/%Y", "99/99/%Y"),
        ("%Y%m%d", "%Y%m", "%Y"),
        ("%Y%m%d", "%Y%m00", "%Y9999"),
        ("%Y.%m.%d", "%Y.%m", "%Y"),
        ("%d%b%Y", "UN%b%Y", "UNUNK%Y"),
    ],
)
def test_partial_dates_are_read_in_any_spelling(read, spellings):
    days = pd.date_range("2005-01-13", periods=600, freq="5D")
    parts = read([day.strftime(spellings[k % 3]) for k, day in enumerate(days)]).parts
    for k, (part, unit) in enumerate({"x": "D", "x [2]": "M", "x [3]": "Y"}.items()):
        assert (parts[part][k::3] == days.to_numpy()[k::3].astype(f"M8[{unit}]")).all()


def test_a_date_that_stands_for_none_names_the_settings(read):
    with pytest.raises(InputError, match="9999-12-31") as refusal:
        read([*DAYS, "9999-12-31"], spec=ColumnSpec(type="date"))
    assert "`missing`" in str(refusal.value) and "`forms" in str(refusal.value)


def test_a_stored_quantitys_codes_are_words(read):
    spec = ColumnSpec(type="integer", kind=Quantity(codes=(999,)))
    parsed = read(["70", "999.0", "80"], spec=spec)
    assert list(parsed.rows["x"]) == [70, 999, 80] and np.isnan(parsed.parts["x"][1])
    with pytest.raises(InputError, match="no whole number"):
        read(["70", "seventy"], spec=spec)


def test_a_later_extracts_few_decimals_are_rounded_and_many_are_refused(read):
    spec, whole = ColumnSpec(type="integer"), ["80"] * 200
    parsed = read([*whole, "82.7"], spec=spec)
    assert parsed.rows["x"].iloc[-1] == 83 and "rounded" in parsed.notes[0].cause
    for strays in (["82.7"] * 3, ["1.234", "82.7"]):
        with pytest.raises(InputError, match="no whole number"):
            read([*whole, *strays], spec=spec)


def test_two_ticks_among_decimal_points_ask_for_the_setting(read):
    ticks = ["1", "2", "3", "1,3", "2,3", "1,2"] * 9
    with pytest.raises(InputError, match="1,3") as refusal:
        read(ticks)
    assert "`decimal: " in str(refusal.value)
    assert read(ticks, decimal=".").kinds["x"].name == "options"
    assert read(ticks, decimal=",").rows["x"][3] == 1.3
    assert read(["36,5", "37", "38,2"]).rows["x"][0] == 36.5


def test_an_analysis_of_two_numbers_in_a_cell_is_refused(tmp_path):
    request = edited(drafted(clinic(300), tmp_path, "--target", "y"), target="rr")
    site = trial_site(tmp_path / "site")
    assert "several numbers" in gatekeeper("check", request, "--site", site, code=2).text
