"""Visits and linked tables, from their unedited drafts.

    python -m benchmarks.linked --data DIR nafld pbc rwm5yr eicu mimic copies

Each release meets an outside attacker, and so does the file that was made from the members alone.
For nafld that file is measured here too, on one summary row a patient.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

from benchmarks import harness
from benchmarks.copied_histories import DISGUISES, with_runs
from benchmarks.dp_curve import quality
from benchmarks.harness import GATEKEEPER
from benchmarks.history_attacker import Histories, aucs
from benchmarks.releases import run_request
from gatekeeper.cohort.cohort import PATIENT
from gatekeeper.core.schema import Column, Schema

Tables = dict[str, pd.DataFrame]  # the patients first

# What follows `init`, with {} for the folder of the public tables.
DRAFTS = {
    "nafld": "{}/nafld/nafld1.csv.gz --table labs={}/nafld/nafld2.csv.gz "
    "--table diagnoses={}/nafld/nafld3.csv.gz --target status",
    "pbc": "{}/pbc/pbc.csv --table visits={}/pbc/pbcseq.csv --target status",
    "rwm5yr": "{}/rwm5yr/rwm5yr.csv.gz --time year --target docvis",
    "eicu": "{}/eicu_demo/patient.csv.gz --table diagnosis={}/eicu_demo/diagnosis.csv.gz "
    "--table medication={}/eicu_demo/medication.csv.gz --target hospitaldischargestatus",
    "mimic": "{}/mimic3_demo_admissions/admissions.csv --time admittime "
    "--target hospital_expire_flag",
}
_STEMS = {"patients": "", "labs": "_labs", "diagnoses": "_diagnoses"}


def drafted(words: list[str], folder: Path) -> Path:
    request = folder / "request.yaml"
    assert harness.timed(GATEKEEPER, "init", *words, "-o", request).exit_code == 0
    return request


def from_draft(
    name: str, data: Path, folder: Path, seed: int, flags: dict[str, str]
) -> dict[str, Any]:
    request = drafted([word.replace("{}", str(data)) for word in DRAFTS[name].split()], folder)
    result = run_request(request, folder, seed, keep_work=True, **flags) | {"flags": flags}
    if result["status"] == "released":
        result["drifting_constants"] = _drifting(folder / "run")
        result |= measures(name, folder / "run")
    return result


def measures(name: str, run: Path) -> dict[str, Any]:
    """Attack and measure a run that kept its work."""
    record, work = harness.record_of(run), run / "work"
    layouts = json.loads((work / "inputs.json").read_text())["tables"]
    chosen, times = str(record.decision.selected), {t["name"]: t["time"] for t in layouts}
    stems = ("train", "holdout", f"results/{chosen}.tested", f"candidates/{chosen}")
    train, holdout, tested, released = (_stored(work / f"{s}.parquet", layouts) for s in stems)
    files = {"members_file": tested, "release": released, "members_themselves": train}
    found = next(f for f in record.candidate(chosen).findings if f.rule == "membership")
    result: dict[str, Any] = {
        "membership_bound": found.upper,
        "outside_attacker": {key: aucs(train, holdout, file, times) for key, file in files.items()},
    }
    if name == "nafld":
        result["measures"] = _nafld_measures(*map(_as_nafld, (train, holdout, tested)))
    return result


def _stored(main: Path, layouts: list[dict[str, Any]]) -> Histories:
    tables = {}
    for place, layout in enumerate(layouts):
        rows = pd.read_parquet(main.with_suffix(".tables") / f"{place}.parquet")
        rows = rows if place else pd.read_parquet(main).join(rows)
        names = [column["name"] for column in layout["table_schema"]["columns"]]
        tables[layout["name"]] = rows.set_index(PATIENT).filter(names)
    return tables


def _as_nafld(histories: Histories) -> Tables:
    return {
        name: rows.rename_axis("id").reset_index()
        for name, rows in zip(_STEMS, histories.values(), strict=True)
    }


def _drifting(run: Path) -> int:
    """The columns that should be constant for a patient, and that vary for one."""
    record, count = harness.record_of(run), 0
    assert record.request
    for table, file in zip(record.cohort.tables, record.files, strict=True):
        rows = pd.read_csv(run / "release" / file.name, dtype=str, keep_default_na=False)
        if table.constant and not table.owner:
            each = rows.groupby(record.request.patient_id)[list(table.constant)]
            count += int((each.nunique() > 1).any().sum())
    return count


def _nafld(data: Path) -> Tables:
    tables = {n: pd.read_csv(data / f"nafld/nafld{i}.csv.gz") for i, n in enumerate(_STEMS, 1)}
    return tables | {"patients": tables["patients"].drop(columns="case.id")}


def _of(tables: Tables, ids: Any) -> Tables:
    return {name: rows[rows["id"].astype(str).isin(ids)] for name, rows in tables.items()}


def _summaries(tables: Tables) -> pd.DataFrame:
    labs, diagnoses = (tables[name].sort_values(["id", "days"]) for name in ("labs", "diagnoses"))
    labs = labs.assign(change=labs.groupby(["id", "test"])["value"].diff().abs())
    parts = {
        name: rows.groupby("id")["days"].agg(["count", "nunique", "min", "max"])
        for name, rows in {"labs": labs, "diagnoses": diagnoses}.items()
    }
    for test, rows in labs.groupby("test"):
        parts[test] = rows.groupby("id").agg(
            count=("value", "size"), mean=("value", "mean"), change=("change", "mean")
        )
    for event, rows in diagnoses.groupby("event"):
        parts[event] = rows.groupby("id")["days"].agg(["count", "min"])
    rows = tables["patients"].set_index("id")
    rows = rows.join([part.add_prefix(f"{name} ") for name, part in parts.items()])
    counts = [name for name in rows if name.endswith(("count", "nunique"))]
    return rows.fillna(dict.fromkeys(counts, 0)).astype(float).reset_index(drop=True)


def _nafld_measures(members: Tables, others: Tables, made: Tables) -> dict[str, float]:
    train, holdout, file = map(_summaries, (members, others, made))
    holdout, file = (rows.reindex(columns=train.columns) for rows in (holdout, file))
    schema = Schema(columns=tuple(Column(name=n, type="number") for n in train), target="status")
    ours, theirs = (quality(rows, holdout, schema) for rows in (file, train))
    labs = made["labs"].merge(made["patients"], on="id")
    counts = ("labs count", "diagnoses count")
    figures = {
        "columns": len(train.columns),
        "rows_a_patient": np.mean([1 - ks_2samp(train[n], file[n]).statistic for n in counts]),
        "task_gap": theirs["task"] - ours["task"],
        "detection": ours["detection"],
        "hdl_carry_over": _carry_over(made["labs"]),
        "real_hdl_carry_over": _carry_over(members["labs"]),
        "labs_after_follow_up": (labs["days"] > labs["futime"]).sum(),
    }
    return {name: round(float(figure), 3) for name, figure in figures.items()}


def _carry_over(labs: pd.DataFrame) -> float:
    hdl = labs[labs["test"] == "hdl"].sort_values(["id", "days"], kind="stable")
    return hdl["value"].corr(hdl.groupby("id")["value"].shift())


def copies(data: Path, folder: Path) -> dict[str, Any]:
    """Audits of 4,000 fresh patients of nafld, with and without runs of 1% of the members."""
    rng, whole = np.random.default_rng(0), _nafld(data)
    ids = rng.permutation(whole["patients"]["id"].astype(str))
    train, held, fresh = (_of(whole, part) for part in np.split(ids, [4000, 6000, 10_000])[:3])

    def written(stem: str, tables: Tables) -> Path:
        for name, rows in tables.items():
            rows.to_csv(folder / f"{stem}{_STEMS[name]}.csv", index=False)
        return folder / f"{stem}.csv"

    children = [f"--table={name}={folder}/real{_STEMS[name]}.csv" for name in ("labs", "diagnoses")]
    request = drafted([str(written("real", train)), *children, "--target", "status"], folder)
    files = {"fresh": fresh} | {
        way: fresh | {"labs": with_runs(fresh["labs"], train["labs"], ("id", "days"), 40, way, rng)}
        for way in DISGUISES
    }
    result = {}
    for name, tables in files.items():
        harness.timed(
            *(GATEKEEPER, "audit", request, "--synthetic", written("made", tables)),
            *("--holdout", written("held", held), "--out", folder / name / "run"),
            *("--site", harness.trial_site(folder / name, 0)),
        )
        decision = harness.record_of(folder / name / "run").decision
        outcomes = decision.assessments["external"].outcomes
        missed = [f"{o.rule} {o.verdict}" for o in outcomes if o.verdict != "pass"]
        result[name] = [decision.status, *missed]
    return result


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("parts", nargs="+", choices=[*DRAFTS, "copies"])
    passed_on = [parser.add_argument(f"--{name}").dest for name in ("models", "effort", "workers")]
    parser.add_argument("--seed", type=int, default=0, help="of the split and the models")
    options = parser.parse_args()
    flags = {name: value for name in passed_on if (value := getattr(options, name))}
    with harness.workshop(options.keep) as place:
        for part in options.parts:
            folder = Path(place) / part
            folder.mkdir(parents=True)
            if part in DRAFTS:
                result = from_draft(part, options.data, folder, options.seed, flags)
            else:
                result = copies(options.data, folder)
            harness.save("linked", f"{part} {options.seed}" if options.seed else part, result)


if __name__ == "__main__":
    main()
