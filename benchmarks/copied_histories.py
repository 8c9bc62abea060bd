"""How often the search for copied histories trips: on planted runs, and on fresh patients.

    python -m benchmarks.copied_histories --data DIR clinic nafld

One member in a hundred has six consecutive rows copied into a fresh patient's history. This calls
the check in process. `benchmarks.linked copies` runs `audit` on such files.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import harness
from gatekeeper.cohort.cohort import OWNER, PATIENT, Cohort, Layout
from gatekeeper.core.schema import Column, Schema
from gatekeeper.demo.kidney_clinic import simulate_histories
from gatekeeper.evaluation.attacks.copied_histories import copied_histories
from gatekeeper.evaluation.trial import Split, Trial

DISGUISES = ("verbatim", "shifted", "shifted and jittered")


def with_runs(
    fresh: pd.DataFrame,
    real: pd.DataFrame,
    columns: tuple[str, str],
    count: int,
    disguise: str,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Add runs of six real results to fresh patients' own. `columns` are the id and the time."""
    key, time = columns
    real = real.sort_values([key, time], kind="stable")
    sizes, spreads = real[key].value_counts(sort=False), real.groupby("test")["value"].std()
    sources = rng.choice(sizes.index[sizes >= 6], count, replace=False)
    runs = []
    for source, host in zip(sources, rng.choice(fresh[key].unique(), count, False), strict=True):
        start = rng.integers(sizes[source] - 5)
        run = real[real[key] == source].iloc[start : start + 6].assign(**{key: host})
        if "shifted" in disguise:
            run[time] += rng.integers(1, 60) * rng.choice([-1, 1])
        if "jittered" in disguise:
            run["value"] = rng.normal(run["value"], 0.05 * run["test"].map(spreads)).round(1)
        runs.append(run)
    return pd.concat([fresh, *runs]).sample(frac=1, random_state=rng)


def cohort_of(results: pd.DataFrame, patients: int) -> Cohort:
    """Of `id`, `day`, `test` and `value`, where the ids count the patients from 0."""
    types = {"day": "integer", "test": "category", "value": "number"}
    schema = Schema(columns=tuple(Column(name=name, type=kind) for name, kind in types.items()))
    labs = Layout(name="labs", file="labs", table_schema=schema, time="day", kind="test")
    rows = results.sort_values(["id", "day"], ignore_index=True).astype({"day": float})
    people = Cohort.flat(Schema(columns=()), pd.DataFrame(index=range(patients)))
    rows = rows.assign(**{PATIENT: rows["id"], OWNER: rows["id"]})
    return Cohort((*people.tables, labs), people.rows | {"labs": rows})


def trips(results: pd.DataFrame, patients: int, seed: int) -> dict[str, bool]:
    """The first `patients` ids are real, a fifth of them held out, and the next are fresh."""
    rng, members = np.random.default_rng(seed), patients * 4 // 5
    real, fresh = results[results["id"] < patients], results.assign(id=results["id"] - patients)
    fresh, trained = fresh[fresh["id"].between(0, members - 1)], real[real["id"] < members]
    cohort = cohort_of(real, patients)
    split = Split(
        cohort=cohort,
        held_out=np.arange(patients) >= members,
        schema=cohort.schema,
        smallest_cell=5,
        seed=seed,
        scratch=Path(tempfile.gettempdir()),
    )
    files = {"fresh": fresh} | {
        disguise: with_runs(fresh, trained, ("id", "day"), members // 100, disguise, rng)
        for disguise in DISGUISES
    }
    trials = {
        name: Trial(split=split, synthetic=cohort_of(f, members)) for name, f in files.items()
    }
    return {name: bool(copied_histories(trial).lower) for name, trial in trials.items()}


def clinic(patients: int, seed: int) -> pd.DataFrame:
    labs = simulate_histories(2 * patients, seed)["labs"]
    return labs.assign(id=labs.pop("patient_id").str[-6:].astype(int))


def nafld(data: Path, seed: int) -> pd.DataFrame:
    labs = pd.read_csv(data / "nafld/nafld2.csv.gz").rename(columns={"days": "day"})
    return labs.assign(id=np.random.default_rng(seed).permutation(labs["id"].max())[labs["id"] - 1])


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("parts", nargs="+", choices=["clinic", "nafld"])
    parser.add_argument("--patients", type=int, default=5000)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    for part in options.parts:
        size, found = options.patients, []
        for seed in range(options.seeds):
            results = clinic(size, seed) if part == "clinic" else nafld(options.data, seed)
            found.append(trips(results, size, seed))
        tripped = {name: int(count) for name, count in pd.DataFrame(found).sum().items()}
        harness.save("copied_histories", f"{part} {size}", {"seeds": options.seeds} | tripped)


if __name__ == "__main__":
    main()
