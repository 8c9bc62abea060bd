"""An OMOP CDM goes in as people store it, and one comes out that a database takes."""

import os
import shutil
from types import SimpleNamespace

import frictionless
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy

from gatekeeper.cohort.extract import read_extract
from gatekeeper.cohort.linked.writing import released_tables
from gatekeeper.cohort.omop.fields import MODELLED, fields_of, span_of
from gatekeeper.cohort.omop.release import as_cdm
from gatekeeper.core.errors import GatekeeperError
from gatekeeper.core.schema import POOLED
from gatekeeper.demo.cdm import CONCEPT_IDS, simulate_cdm, write_cdm
from gatekeeper.evaluation.attacks.rare_values import RealValues
from gatekeeper.evaluation.trial import Split
from gatekeeper.formats.documents import load_request
from gatekeeper.synthesis.histories import TrainingHistories
from tests.commands import QUICK, edited, gatekeeper, text_of, trial_site

pytestmark = pytest.mark.usefixtures("unsteered")

SMALL = simulate_cdm(150, 1)


def saved(folder, tables):
    folder.mkdir(exist_ok=True)
    for name, rows in tables.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    return folder


def draft(cdm, folder, *flags):
    reply = gatekeeper("init", cdm, "--omop", *flags, "-o", folder / "request.yaml", "--force")
    return load_request(reply["request"])


def passed_through(request, extract=None):
    """The CDM that would be written, were the real rows the synthetic ones."""
    extract = extract or read_extract(request)
    parts = released_tables(extract.cohort, extract, extract.identifiers)
    parts = as_cdm(parts, request.omop, extract.vocabulary, extract.identifiers)
    return {part.stem: part.rows for part in parts}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("omop")
    cdm, site, out = (
        write_cdm(folder / "cdm", 3000, 0, 2),
        trial_site(folder / "site"),
        folder / "run",
    )
    (cdm / "NOTE.csv").write_text("note_id,person_id,note_text\n1,1,SECRET\n")
    drafted = gatekeeper("init", cdm, "--omop", "-o", folder / "request.yaml")
    gatekeeper("run", folder / "request.yaml", "--site", site, "--out", out, *QUICK)
    tables = {path.stem: pd.read_csv(path) for path in (out / "release").glob("*.csv")}
    return SimpleNamespace(folder=out / "release", site=site, tables=tables, drafted=drafted)


def test_the_unedited_draft_gives_a_cdm_that_verifies(released):
    gatekeeper("verify", released.folder, "--trust", released.site / "trust/ca.pem")
    derived = {"condition_era", "drug_era", "cdm_source"}
    assert set(released.tables) == set(SMALL) - {"concept", "concept_ancestor"} | derived
    for name, rows in released.tables.items():
        assert list(rows) == list(fields_of(name, "5.4")) and len(rows)
        for field in fields_of(name, "5.4").values():
            assert not field.required or rows[field.name].notna().all(), field.name
    assert "left out: note" in released.drafted.text
    report = frictionless.validate(released.folder / "datapackage.json")  # types and keys
    assert report.flatten(["type", "message"]) == []


def test_a_second_request_gets_the_same_files(released, tmp_path):
    request = shutil.copy(released.drafted["request"], released.site.with_name("second.yaml"))
    edited(request, recipient="Another university")
    site = shutil.copytree(released.site, tmp_path / "site")
    reply = gatekeeper("run", request, "--site", site, "--out", tmp_path / "run", *QUICK)
    assert reply["basis"] == "reissue"
    for path in released.folder.glob("*.csv"):
        assert (tmp_path / "run/release" / path.name).read_bytes() == path.read_bytes()


def test_nothing_of_the_source_itself_leaves(released):
    person, drugs = released.tables["person"], released.tables["drug_exposure"]
    withheld = ["month_of_birth", "day_of_birth", "birth_datetime", "person_source_value"]
    assert person[withheld].isna().all().all() and drugs["drug_source_value"].isna().all()
    assert person["person_id"].min() > 3000


def test_every_event_lies_in_its_persons_life_and_visit(released):
    tables = released.tables
    born = tables["person"].set_index("person_id")["year_of_birth"]
    died = tables["death"].set_index("person_id", verify_integrity=True)["death_date"]
    visits = tables["visit_occurrence"].set_index("visit_occurrence_id")
    for name in set(tables) & set(MODELLED) - {"person"}:
        rows, (start, end) = tables[name], span_of(name)
        last = rows[end].fillna(rows[start]) if end else rows[start]
        assert (rows[start].str[:4].astype(int) >= rows["person_id"].map(born)).all()
        assert (rows[start] <= last).all() and (
            last <= rows["person_id"].map(died).fillna("9")
        ).all()
        assert f"{start}time" not in rows or (rows[f"{start}time"].str[:10] == rows[start]).all()
    tests = tables["measurement"].join(visits, "visit_occurrence_id", how="inner", rsuffix="_")
    assert 0.85 < len(tests) / len(tables["measurement"]) < 1
    assert (tests["person_id"] == tests["person_id_"]).all()
    assert (
        tests["measurement_date"].between(tests["visit_start_date"], tests["visit_end_date"]).all()
    )


def test_concepts_keep_their_meaning_and_are_named(released):
    tests = released.tables["measurement"].groupby(["measurement_concept_id", "unit_concept_id"])
    pressure, sugar = tests["value_as_number"].agg(["min", "max"]).to_numpy()
    assert pressure[0] > 80 and sugar[1] < 10
    conditions = set(released.tables["condition_occurrence"]["condition_concept_id"])
    common = ["Hypertension", "Type 2 diabetes", "Asthma", "Bronchitis", "Neuropathy"]
    assert conditions - {0} == {CONCEPT_IDS[name] for name in common}
    report = text_of(released.folder / "report.pdf")
    assert "= Neuropathy" in report and "FEMALE (8532)" in report
    assert "Hypertension (2000000001), rows" in report
    assert "Hereditary" not in (released.folder / "datapackage.json").read_text()


def test_eras_join_one_ingredients_exposures_across_30_days(tmp_path):
    drugs = (
        SMALL["drug_exposure"]
        .iloc[[0] * 4]
        .assign(
            drug_exposure_id=[1, 2, 3, 4],
            visit_occurrence_id=None,
            drug_concept_id=[CONCEPT_IDS[name] for name in ("Ramipril, 1 pack", "Ramipril")] * 2,
            drug_exposure_start_date=["2020-01-01", "2020-01-05", "2020-03-01", "2020-04-10"],
            drug_exposure_end_date=["2020-01-31", "2020-01-06", "2020-03-10", "2020-04-11"],
        )
    )
    tables = {name: SMALL[name] for name in ("person", "concept", "concept_ancestor")}
    cdm = passed_through(
        draft(saved(tmp_path / "cdm", tables | {"drug_exposure": drugs}), tmp_path)
    )
    eras = cdm["drug_era"].astype(str).iloc[:, 2:].to_numpy().tolist()
    ramipril = str(CONCEPT_IDS["Ramipril"])
    assert eras == [
        [ramipril, "2020-01-01", "2020-03-10", "3.0", "30.0"],
        [ramipril, "2020-04-10", "2020-04-11", "1.0", "0.0"],
    ]
    period = cdm["observation_period"].astype(str).iloc[:, 2:4].to_numpy().tolist()
    assert period == [["2020-01-01", "2020-04-11"]]


def test_no_required_field_is_written_empty(plain):
    request = load_request(plain / "request.yaml")
    extract = read_extract(request)
    extract.cohort.rows["drug_exposure"]["drug_exposure_end_date"] = pd.NaT
    drugs = passed_through(request, extract)["drug_exposure"].dropna(subset="visit_occurrence_id")
    assert drugs["drug_exposure_end_date"].equals(drugs["drug_exposure_start_date"])
    extract.cohort.rows["main"].loc[0, "year_of_birth"] = None
    with pytest.raises(GatekeeperError, match="year_of_birth"):
        passed_through(request, extract)


def as_parquet(folder, monkeypatch):
    """In upper case, with keys that a double cannot tell apart, and empty links for 0."""
    folder.mkdir()
    for name, rows in SMALL.items():
        keys = rows.filter(regex="^(person|visit_occurrence)_id$").astype("Int64")
        rows = rows.assign(**(keys.mask(keys == 0) + 2**62)).rename(columns=str.upper)
        rows.to_parquet(folder / f"{name.upper()}.parquet")
    return [folder]


def with_decimal_ids(folder, monkeypatch):
    """As Spark writes Oracle's NUMBER."""
    folder.mkdir()
    for name, rows in SMALL.items():
        table = pa.Table.from_pandas(rows, preserve_index=False)
        ids = (
            [] if name.startswith("concept") else rows.filter(regex="_id$").select_dtypes("number")
        )
        types = dict.fromkeys(ids, pa.decimal128(38, 10))
        schema = pa.schema(
            (field.name, types.get(field.name, field.type)) for field in table.schema
        )
        pq.write_table(table.cast(schema), folder / f"{name}.parquet")
    return [folder]


def as_schema(folder, monkeypatch):
    url = os.environ.get("GATEKEEPER_TEST_DATABASE_URL", f"sqlite:///{folder}.db")
    schema = "main" if url.startswith("sqlite") else "gatekeeper_test_cdm"
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
        if schema != "main":
            connection.exec_driver_sql(f"create schema if not exists {schema}")
        for name, rows in SMALL.items():
            rows.to_sql(name, connection, schema=schema, index=False, if_exists="replace")
    monkeypatch.setenv("CDM_URL", url)
    return [schema, "--database", "CDM_URL"]


def with_athena(folder, monkeypatch):
    """Tabs, and the vocabulary apart, with a quote that is never closed."""
    (words := folder.with_name("athena")).mkdir()
    folder.mkdir()
    for name, rows in SMALL.items():
        path = (words if name.startswith("concept") else folder) / f"{name.upper()}.csv"
        path.write_text(rows.to_csv(sep="\t", index=False).replace("No matching", '"No matching'))
    return [folder, "--vocabulary", words]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    draft(saved(folder / "cdm", SMALL), folder)
    return folder


@pytest.mark.parametrize("stored", [as_parquet, with_decimal_ids, as_schema, with_athena])
def test_every_way_to_store_it_gives_the_same_cdm(stored, plain, tmp_path, monkeypatch):
    cdm, *flags = stored(tmp_path / "cdm", monkeypatch)
    made = passed_through(draft(cdm, tmp_path, *flags))
    for name, rows in passed_through(load_request(plain / "request.yaml")).items():
        pd.testing.assert_frame_equal(made[name], rows)


def test_version_5_3_comes_out_as_5_3_and_avoids_keys_that_lie_everywhere(tmp_path):
    tables = {name: SMALL[name] for name in ("person", "visit_occurrence")}
    tables = {
        name: rows.reindex(columns=list(fields_of(name, "5.3"))) for name, rows in tables.items()
    }
    taken = {number: 10 ** (number + 5) + 2 for number in range(1, 5)}
    tables = {name: rows.replace({"person_id": taken}) for name, rows in tables.items()}
    tables["visit_occurrence"]["discharge_to_concept_id"] = 8536
    cdm = passed_through(draft(saved(tmp_path / "cdm", tables), tmp_path))
    assert (cdm["visit_occurrence"]["discharge_to_concept_id"] == "8536").all()
    keys = cdm["visit_occurrence"]["visit_occurrence_id"]
    assert keys.is_unique and keys.max() < 2**31 and not keys.isin(taken.values()).any()


@pytest.mark.parametrize(
    ("table", "field", "value", "cause"),
    [
        ("measurement", "person_id", 9999, "matches no row of `person` in 2 rows"),
        ("measurement", "visit_occurrence_id", 9999, "in 2 orphan rows"),
        ("visit_occurrence", "visit_occurrence_id", 3, "repeats in 2 rows"),
        ("drug_exposure", "drug_concept_id", "SECRET", "is no concept id in 2 rows"),
        ("person", "year_of_birth", None, "is missing in 2 rows"),
        ("death", "death_date", "SECRET", "has 2 cells with no possible date"),
    ],
)
def test_a_misfit_in_a_later_extract_names_table_field_and_count(
    plain, tmp_path, table, field, value, cause
):
    folder, rows = shutil.copytree(plain, tmp_path / "later"), SMALL[table].astype(object)
    rows.loc[:1, field] = value
    saved(folder / "cdm", {table: rows})
    said = gatekeeper("check", folder / "request.yaml", code=2).text
    assert f"Table `{table}`" in said and f"`{field}`" in said and cause in said
    assert "SECRET" not in said


def test_an_absent_field_and_a_source_value_are_refused(plain, tmp_path):
    cut = SMALL | {"death": SMALL["death"].drop(columns="death_date")}
    said = gatekeeper("init", saved(tmp_path / "cdm", cut), "--omop", "-o", tmp_path / "r", code=2)
    assert (
        f"`death`: The required field `death_date` is missing in {len(cut['death'])}" in said.text
    )
    request = shutil.copytree(plain, tmp_path / "edited") / "request.yaml"
    drop, keep = "{type: text, role: drop}", "{type: category, role: other}"
    request.write_text(
        request.read_text().replace(f"drug_source_value: {drop}", f"drug_source_value: {keep}")
    )
    assert "`drug_source_value` cannot leave" in gatekeeper("check", request, code=2).text


def test_a_few_rare_tests_do_not_pass_for_the_commonest_one(tmp_path):
    tables = simulate_cdm(500, 1)
    tests = tables["measurement"]
    rare = tests[tests["visit_occurrence_id"] > 0].drop_duplicates("person_id").index[:6]
    tests.loc[rare, "measurement_concept_id"] = range(7001, 7007)
    cohort = read_extract(draft(saved(tmp_path / "cdm", tables), tmp_path)).cohort
    table, rows = cohort.table("measurement"), cohort.rows["measurement"]
    cleaned = TrainingHistories(cohort, 5, "quick").cleaned(table, rows)[table.kind]
    assert len(rows) > 600 and list(cleaned[rows[table.kind].str.len() == 4]) == [POOLED] * 6


def test_an_ancestor_that_equals_a_real_key_is_no_leak(plain, tmp_path):
    cohort, ancestor = read_extract(load_request(plain / "request.yaml")).cohort, "Neuropathy"
    table, rows = cohort.table("condition_occurrence"), cohort.rows["condition_occurrence"]
    keys = frozenset([str(CONCEPT_IDS[ancestor]), "4711"])
    settings = {"smallest_cell": 5, "seed": 0, "scratch": tmp_path, "identifiers": keys}
    split = Split(cohort=cohort, held_out=None, schema=cohort.schema, **settings)
    schema = table.own_schema.model_copy(update={"columns": (table.own_schema.column(table.kind),)})
    real = RealValues(rows[[table.kind]], rows[" patient"].to_numpy(), schema, split, None)
    shown = pd.DataFrame({table.kind: [*keys]})
    assert real.shown_in(shown, shown.index.to_numpy()).value == 1


def test_an_exports_empty_and_stray_files_do_no_harm(tmp_path):
    cdm = saved(tmp_path / "cdm", SMALL | {"concept_ancestor": SMALL["concept_ancestor"][:0]})
    for name in ("SECRET_1956_optout.txt", "note.csv"):
        (cdm / name).write_text("")
    made = passed_through(draft(cdm, tmp_path))
    assert len(made["drug_era"]) and made["cdm_source"]["source_description"][0].endswith(": note.")
    (cdm / "concept.csv").write_text("")
    assert draft(cdm, tmp_path).omop.concept is None


def test_what_could_never_be_written_is_refused_at_once(tmp_path):
    visits = SMALL["visit_occurrence"]
    details = visits[:3].rename(columns=lambda name: name.replace("visit_", "visit_detail_"))
    details = details.assign(visit_detail_id=[1, 2, 3], visit_occurrence_id=0)
    ongoing = visits.assign(visit_end_date=["9999-12-31", *visits["visit_end_date"][1:]])
    for changed, cause in (
        ({"visit_occurrence": ongoing}, "`visit_end_date` lies in the year 9999 in 1 row"),
        ({"visit_detail": details}, "`visit_occurrence_id` names no released visit in 3 rows"),
    ):
        cdm = saved(tmp_path / "cdm", SMALL | changed)
        assert cause in gatekeeper("init", cdm, "--omop", "-o", tmp_path / "r", code=2).text
