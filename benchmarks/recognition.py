"""Whether the ledger knows its patients in ten disguised exports, and not in ten of strangers.

It reads each export as `run` does and calls the ledger in this process. No model is trained.
`--scale N` enters N made-up patients with 20 columns instead, and gives the time that recognition
takes beside the time of reading them.
"""

import resource
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import arguments, save, workshop
from gatekeeper.cohort.extract import read_extract
from gatekeeper.core.request import Request
from gatekeeper.ledger.entries import RunFacts
from gatekeeper.ledger.recognition import Recognition
from gatekeeper.ledger.store import open_ledger

Tables = dict[str, pd.DataFrame]  # the main one first; `id` is the patient in each
SECRET = bytes(32)
SOURCES = {
    "adult": ["adult/adult.csv.gz"],
    "diabetes_brfss": ["diabetes_brfss/diabetes_brfss.csv.gz"],
    "mach": ["mach/mach_items.csv.gz"],
    "support2": ["support2/support2.csv.gz"],
    "nafld": [f"nafld/nafld{number}.csv.gz" for number in (1, 2, 3)],
}


def upper_case(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.rename(columns=str.upper)


def other_names(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.set_axis([f"v{number}" for number in range(rows.shape[1])], axis=1)


def shuffled(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)


def fewer(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.drop(columns=rows.columns[2::3])


def more(rows: pd.DataFrame) -> pd.DataFrame:
    rng = np.random.default_rng(3)
    return rows.assign(flag=rng.integers(0, 2, len(rows)), lab=rng.normal(size=len(rows)).round(2))


# Which part of the first export's patients, as shares of their number, and what happens to each
# table. Every export has new pseudonyms.
DISGUISES: dict[str, tuple[float, float, list[Callable[[pd.DataFrame], pd.DataFrame]]]] = {
    "new pseudonyms": (0, 1, []),
    "upper case": (0, 1, [upper_case]),
    "other names": (0, 1, [other_names]),
    "fewer columns": (0, 1, [fewer]),
    "more columns": (0, 1, [more]),
    "another order": (0, 1, [shuffled, other_names]),
    "grown": (0, 1.5, [upper_case]),
    "trimmed": (0.5, 1, [shuffled, other_names]),
    "half in common": (0.5, 1.5, [fewer, upper_case]),
    "all at once": (0.2, 1.3, [fewer, more, shuffled, other_names]),
}


def export(population: Tables, ids: np.ndarray, changes: list[Any], first_id: int) -> Tables:
    """Return these patients under new pseudonyms, which count up from `first_id` in any order."""
    pseudonyms = pd.Series(first_id + np.random.default_rng(first_id).permutation(len(ids)), ids)
    tables = {}
    for name, rows in population.items():
        rows = rows[rows["id"].isin(ids)]
        values = rows.drop(columns="id")
        for change in changes:
            values = change(values)
        tables[name] = values.assign(id=rows["id"].map(pseudonyms), was=rows["id"])
    return tables


def request_for(tables: Tables, folder: Path) -> Request:
    described = {}
    for name, rows in tables.items():
        rows = rows.drop(columns="was")
        rows.to_csv(folder / f"{name}.csv", index=False)
        columns = {n: {"type": "category" if rows[n].dtype == object else "number"} for n in rows}
        described[name] = {
            "data": {"path": str(folder / f"{name}.csv")},
            "columns": columns | {"id": {"type": "text", "role": "patient_id"}},
        }
    main = described.pop("main")
    children = {name: child | {"link": {"column": "id"}} for name, child in described.items()}
    terms = dict.fromkeys(("purpose", "recipient", "legal_basis", "ethics_reference"), "Benchmark")
    return Request.model_validate(main | terms | {"tables": children, "one_row_per_patient": True})


def recognise(tables: Tables, folder: Path, enter: bool = False) -> dict[str, Any]:
    started = time.process_time()
    source = read_extract(request_for(tables, folder)).source
    read = time.process_time()
    with open_ledger(folder / "ledger.sqlite", SECRET) as ledger:
        known = Recognition(source, ledger)
        history = known.history()
        if enter:
            stored = known.store(ledger, "first", np.ones(len(source.keys), bool), split=True)
            names = ("folder", "inputs_digest", "policy", "recipient", "purpose")
            facts = RunFacts(status="released", **dict.fromkeys(names, ""), **stored)
            ledger.append("run", "first", facts.model_dump(mode="json"))
    return {
        "found": sum(release.shared_patients for release in history.releases),
        "unknown": history.unknown,
        "held_out": pd.Series(known.held_out, tables["main"]["was"]),
        "time_over_reading": round((time.process_time() - read) / (read - started), 2),
    }


def measure(population: Tables, size: int, folder: Path, names: list[str]) -> dict[str, Any]:
    """The strangers are other patients of the same source, disguised in the same ten ways."""
    (folder / "ledger.sqlite").touch()
    ids = np.random.default_rng(0).permutation(population["main"]["id"])
    first = recognise(export(population, ids[:size], [], 1), folder, enter=True)["held_out"]
    results: dict[str, Any] = {"patients": size, "disguises": {}, "strangers": {}}
    for number, name in enumerate(names):
        start, end, changes = DISGUISES[name]
        own, first_id = ids[int(start * size) : int(end * size)], 1 + number % 2 * 10**8
        found = recognise(export(population, own, changes, first_id), folder)
        common = first.index.intersection(own)
        results["disguises"][name] = {
            "in_common": len(common),
            "found": found["found"],
            "same_side": round(float((found["held_out"][common] == first[common]).mean()), 4),
            "time_over_reading": found["time_over_reading"],
        }
        others = np.random.default_rng(number).permutation(ids[size:])[: len(own)]
        found = recognise(export(population, others, changes, 10**9), folder)
        results["strangers"][name] = {key: found[key] for key in ("found", "unknown")}
    return results


def public_tables(name: str, data: Path) -> Tables:
    frames = [pd.read_csv(data / path, skipinitialspace=True) for path in SOURCES[name]]
    main = frames[0].drop(columns=["case.id", "Unnamed: 0"], errors="ignore")
    main = main if "id" in main else main.reset_index(drop=True).rename_axis("id").reset_index()
    return {"main": main} | {f"child{n}": rows for n, rows in enumerate(frames[1:])}


def made_up(patients: int) -> Tables:
    rng = np.random.default_rng(0)
    flags = {f"flag{n}": rng.random(patients) < 0.05 * (n + 1) for n in range(10)}
    labs = {f"lab{n}": rng.lognormal(n / 3, 0.5, patients).round(1) for n in range(9)}
    rows = pd.DataFrame(flags | labs | {"age": rng.integers(18, 99, patients)}).astype(float)
    return {"main": rows.assign(id=range(patients))}


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("tables", nargs="*", default=list(SOURCES))
    parser.add_argument("--patients", type=int, default=2000)
    parser.add_argument("--scale", type=int, metavar="N")
    given = parser.parse_args()
    for table in ["made-up"] if given.scale else given.tables:
        with workshop(given.keep) as place:
            folder = Path(place) / table
            folder.mkdir(parents=True)
            if size := given.scale:
                result = measure(made_up(size * 9 // 4), size, folder, ["all at once"])
                result["ledger_mb"] = round((folder / "ledger.sqlite").stat().st_size / 1e6, 1)
                result["peak_gb"] = round(resource.getrusage(resource.RUSAGE_SELF)[2] / 1e6, 1)
            else:
                population = public_tables(table, given.data)
                result = measure(population, given.patients, folder, list(DISGUISES))
            save("recognition", table, result)
