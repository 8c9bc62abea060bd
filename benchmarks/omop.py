"""OMOP in and out, through the installed command and from the unedited draft.

synthea   releases DATA/omop_synthea, and compares how many persons have each of the 50 commonest
          conditions and drugs. With --postgres URL it loads the release into a new schema there,
          under the keys and required fields of DATA/omop_spec, and rolls that back.
scale     releases a simulated CDM of --persons persons with about 100 events each, and a tenth.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import harness
from gatekeeper.cohort.omop.fields import MODELLED, concept_of, span_of
from gatekeeper.demo.cdm import write_cdm

COMMONEST = 50
VISITS_EACH = 36  # which makes about 100 rows a person


def release(cdm: Path, folder: Path, options: list[str], seed: int) -> dict:
    site, request = harness.trial_site(folder, seed), folder / "request.yaml"
    drafted = harness.timed(harness.GATEKEEPER, "init", cdm, "--omop", "-o", request, "--json")
    assert drafted.exit_code == 0, drafted.output
    ran = harness.timed(
        harness.GATEKEEPER,
        "run",
        request,
        "--site",
        site,
        "--out",
        folder / "run",
        "--json",
        *options,
    )
    return {
        "options": " ".join(options),
        "status": json.loads(ran.output)["status"],
        "verified": harness.verifies(folder / "run/release", site),
        "init_seconds": drafted.seconds,
        "seconds": ran.seconds,
        "peak_gb": ran.peak_gb,
    }


def tables_in(folder: Path) -> dict[str, pd.DataFrame]:
    paths = {path.name.lower().partition(".")[0]: path for path in folder.glob("*.csv*")}
    return {name: pd.read_csv(paths[name], low_memory=False) for name in MODELLED if name in paths}


def outside_life(tables: dict[str, pd.DataFrame]) -> int:
    """Count the dates before a person's year of birth or after their death."""
    born = tables["person"].set_index("person_id")["year_of_birth"]
    deaths = tables.get("death", pd.DataFrame(columns=["person_id", "death_date"]))
    died = pd.to_datetime(deaths.set_index("person_id")["death_date"])
    count = 0
    for name in set(tables) - {"person"}:
        rows = tables[name]
        for field in set(span_of(name)) & set(rows):
            dates = pd.to_datetime(rows[field])
            count += (dates.dt.year < rows["person_id"].map(born)).sum()
            count += (dates.to_numpy() > died.reindex(rows["person_id"]).to_numpy()).sum()
    return int(count)


def prevalence_kept(real: dict, made: dict, table: str) -> dict[str, float]:
    """Return the share of the commonest concepts whose prevalence is within two standard errors.

    `kept` takes the error of a difference of two samples, and `kept_strictly` the file's alone.
    """

    def shares(tables: dict) -> pd.Series:
        persons = tables[table].groupby(concept_of(table))["person_id"].nunique()
        return persons.drop(0, errors="ignore") / len(tables["person"])

    truth = shares(real).nlargest(COMMONEST)
    off = (shares(made).reindex(truth.index, fill_value=0) - truth).abs()
    own, theirs = (truth * (1 - truth) / len(tables["person"]) for tables in (made, real))
    return {
        "kept": float((off <= 2 * np.sqrt(own + theirs)).mean()),
        "kept_strictly": float((off <= 2 * np.sqrt(own)).mean()),
        "largest_difference": round(float(off.max()), 3),
    }


def load(release: Path, spec: Path, vocabulary: Path, url: str) -> int:
    """Load every file with PostgreSQL's own COPY, and return the number of rows."""
    import psycopg

    fields = pd.read_csv(spec, dtype=str, keep_default_na=False).apply(lambda c: c.str.lower())
    files = {path.stem: path for path in release.glob("*.csv")}
    types = {"datetime": "timestamp", "float": "numeric", "varchar(max)": "text"}
    rows = 0
    with psycopg.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute("create schema released_cdm; set search_path to released_cdm")
        cursor.execute("create table concept (concept_id integer primary key)")
        concepts = pd.read_csv(vocabulary)["concept_id"].tolist()
        cursor.execute("insert into concept select unnest(%s::integer[])", [concepts])
        for table, path in files.items():
            columns = [
                f"{f.cdmFieldName} {types.get(f.cdmDatatype, f.cdmDatatype)}"
                + " not null" * (f.isRequired == "yes")
                + " primary key" * (f.isPrimaryKey == "yes")
                for f in fields[fields["cdmTableName"] == table].itertuples()
            ]
            cursor.execute(f"create table {table} ({', '.join(columns)})")
            with cursor.copy(f"copy {table} from stdin (format csv, header match)") as copy:
                copy.write(path.read_bytes())
            rows += cursor.rowcount
        for f in fields[fields["cdmTableName"].isin(files)].itertuples():
            key = f"alter table {f.cdmTableName} add"
            if f.fkTableName in (*files, "concept"):
                cursor.execute(f"{key} foreign key ({f.cdmFieldName}) references {f.fkTableName}")
            elif f.isForeignKey == "yes":  # into a table that stays empty
                cursor.execute(f"{key} check ({f.cdmFieldName} is null)")
        connection.rollback()
    return rows


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("parts", nargs="+", choices=["synthea", "scale"])
    parser.add_argument("--postgres", metavar="URL")
    parser.add_argument("--persons", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    given, options = parser.parse_known_args()
    with harness.workshop(given.keep) as shop:
        if "synthea" in given.parts:
            source, folder = given.data / "omop_synthea", Path(shop) / f"synthea-{given.seed}"
            result = release(source, folder, options, given.seed)
            if result["verified"]:
                real, made = tables_in(source), tables_in(out := folder / "run/release")
                result["outside_life"] = outside_life(made)
                for table in ("condition_occurrence", "drug_exposure"):
                    result[table] = prevalence_kept(real, made, table)
                if given.postgres:
                    spec, concepts = (
                        given.data / "omop_spec/fields_5.4.csv",
                        source / "CONCEPT.csv.gz",
                    )
                    result["rows_loaded"] = load(out, spec, concepts, given.postgres)
            harness.save("omop", f"synthea, seed {given.seed}", result)
        seconds = []
        for persons in (given.persons // 10, given.persons) if "scale" in given.parts else ():
            folder = Path(shop) / f"scale-{persons}"
            cdm = write_cdm(folder / "cdm", persons, given.seed, VISITS_EACH)
            result = release(cdm, folder, ["--effort", "quick", *options], given.seed)
            result["events"] = sum(sum(1 for _ in path.open()) - 1 for path in cdm.glob("*.csv"))
            seconds.append(result["seconds"])
            result["times_the_tenth"] = round(seconds[-1] / seconds[0], 2)
            harness.save("omop", f"scale, {persons} persons", result)


if __name__ == "__main__":
    main()
