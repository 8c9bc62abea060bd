"""Visits and linked tables, from their unedited drafts, and how a run grows with the events.

    python -m benchmarks.linked --data DIR nafld pbc rwm5yr eicu mimic copies scale

For nafld the members' file is measured here, on one summary row a patient.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

from benchmarks import harness
from benchmarks.calibration_leaks import Population
from benchmarks.copied_histories import DISGUISES, with_runs
from benchmarks.dp_curve import quality
from benchmarks.harness import GATEKEEPER
from benchmarks.releases import run_request
from gatekeeper.cohort.cohort import PATIENT
from gatekeeper.core.schema import Column, Schema
from gatekeeper.demo.kidney_clinic import write_linked_demo
from gatekeeper.evaluation.attacks.findings import screen
from gatekeeper.evaluation.trial import Split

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
        if name == "nafld":
            run = folder / "run"
            sides = [pd.read_parquet(run / f"work/{s}.parquet")["id"] for s in ("train", "holdout")]
            result["measures"] = _nafld_measures(_nafld(data), _trial_file(run), sides, run)
    return result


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


def _trial_file(run: Path) -> Tables:
    """The file that was made from the members alone. The release was also steered to the others."""
    main = run / f"work/results/{harness.record_of(run).decision.selected}.tested.parquet"
    patients = pd.read_parquet(main).rename_axis("id").reset_index()
    children = {
        name: pd.read_parquet(main.with_suffix(".tables") / f"{place}.parquet")
        for place, name in enumerate(("labs", "diagnoses"), 1)
    }
    return {"patients": patients} | {n: r.assign(id=r[PATIENT]) for n, r in children.items()}


def _nafld_measures(real: Tables, made: Tables, sides: list[Any], run: Path) -> dict[str, float]:
    """`sides` are the ids of the members and of the non-members."""
    train, holdout = (_summaries(_of(real, ids)) for ids in sides)
    file = _summaries(made).reindex(columns=train.columns)
    schema = Schema(columns=tuple(Column(name=n, type="number") for n in train), target="status")
    patients = np.arange(len(train) + len(holdout))
    split = Split.from_rows(
        schema=schema,
        train=train,
        holdout=holdout,
        train_patients=patients[: len(train)],
        holdout_patients=patients[len(train) :],
        smallest_cell=5,
        seed=0,
        scratch=run,
    )
    membership = screen(Population(split, file).trial(file, outside=False))[0]
    ours, theirs = (quality(rows, holdout, schema) for rows in (file, train))
    labs = made["labs"].merge(made["patients"], on="id")
    counts = ("labs count", "diagnoses count")
    figures = {
        "columns": len(train.columns),
        "rows_a_patient": np.mean([1 - ks_2samp(train[n], file[n]).statistic for n in counts]),
        "task_gap": theirs["task"] - ours["task"],
        "detection": ours["detection"],
        "member": membership.parts["rarity"],
        "hdl_carry_over": _carry_over(made["labs"]),
        "real_hdl_carry_over": _carry_over(real["labs"]),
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


def scale(folder: Path) -> dict[str, Any]:
    sizes = {}
    for patients in (5000, 50_000):
        here = folder / str(patients)
        run = run_request(
            write_linked_demo(here, patients, 0), here, models="boosted", effort="quick"
        )
        events = sum(table.rows for table in harness.record_of(here / "run").cohort.tables[1:])
        sizes[events] = {key: run[key] for key in ("status", "seconds", "peak_gb")}
    small, large = sizes.values()
    return {"events": sizes, "growth": round(large["seconds"] / small["seconds"], 2)}


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("parts", nargs="+", choices=[*DRAFTS, "copies", "scale"])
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
                result = copies(options.data, folder) if part == "copies" else scale(folder)
            harness.save("linked", f"{part} {options.seed}" if options.seed else part, result)


if __name__ == "__main__":
    main()
