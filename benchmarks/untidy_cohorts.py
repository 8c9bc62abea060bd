"""Made-up cohorts with the faults of real extracts, read as `init` and `run` would read them.

python -m benchmarks.untidy_cohorts --cohorts 100
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import calibration_leaks as planting
from benchmarks import harness
from benchmarks.calibration import CONTROLLED, failed_rules, verdicts
from benchmarks.calibration_leaks import Population, deal
from gatekeeper.cohort.table import load_cohort
from gatekeeper.core.gate import judge
from gatekeeper.core.request import Source
from gatekeeper.drafting import Choices, compose
from gatekeeper.evaluation.attacks.control import run_control

Fault = Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]
_PERSON = "person"  # the truth, which an extract shows only as a fault spells it

ID_SPELLINGS: dict[str, Callable[[int], str]] = {
    "short": lambda n: str(100_000 + n * 7919 % 800_000),
    "long": lambda n: str(10**9 + (n + 1) * 7_046_029_254_386 % 10**14),
    "some_decimals": lambda n: ID_SPELLINGS["long"](n) if n % 200 else f"{93_779 + n}.52927",
    "all_decimals": lambda n: f"{(n + 1) * 0.6180339887 % 1:.9f}",
    "prefixed": lambda n: f"KH-{n * 7919 % 800_000:06}",
    "hashed": lambda n: f"{(n + 1) * 0x9E3779B97F4A7C15 % 2**64:016x}",
}


def ward(patients: int, rng: np.random.Generator) -> pd.DataFrame:
    age = rng.integers(20, 90, patients)
    traits = {
        _PERSON: np.arange(patients),
        "age": age,
        "sex": rng.choice(["F", "M"], patients),
        "area": rng.choice([f"Z{i}" for i in range(12)], patients),
        "height": rng.normal(170, 9, patients).round(),
    }
    return _examined(pd.DataFrame(traits), rng)


def _examined(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    size, age = len(rows), rows["age"].to_numpy()
    hb = rng.normal(13, 1.6, size).round(1)
    return rows.assign(
        hb=hb,
        sbp=rng.normal(110 + age / 3, 16).round(),
        pulse=rng.normal(75, 12, size).round(),
        crp=rng.lognormal(1.2, 1, size).round(1),
        y=(rng.logistic(size=size) < (age - 55) / 14 - (hb - 13) / 2).astype(int),
    ).reset_index(drop=True)


def _with_visits(rows: pd.DataFrame, visits: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    return _examined(rows.loc[rows.index.repeat(visits)], rng)


def repeated(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    return _with_visits(rows, rng.geometric(0.6, len(rows)), rng)


def skewed(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Most patients come once, and a few hundreds of times."""
    return _with_visits(rows, np.minimum(rng.zipf(2.4, len(rows)), 300), rng)


def duplicates(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    return pd.concat([rows, rows.sample(frac=0.05, random_state=rng)], ignore_index=True)


def coarse_columns(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    return rows.assign(age=rows["age"] // 10 * 10, height=rows["height"] // 5 * 5)


def undeclared_id(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    spell = ID_SPELLINGS[rng.choice(list(ID_SPELLINGS))]
    return rows.assign(v1=rows[_PERSON].map(spell))


def registered_twice(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """One patient in twenty stands again under another id."""
    again = rows[rows[_PERSON] % 20 == 0]
    return pd.concat([rows, again.assign(**{_PERSON: again[_PERSON] + 500_000})], ignore_index=True)


FAULTS: tuple[Fault, ...] = (
    *(repeated, skewed, coarse_columns),
    *(registered_twice, undeclared_id, duplicates),
)
LEAKS: dict[str, planting.Leak] = {
    "1% copied": partial(planting.hidden, share=0.01),
    "5% jittered": partial(planting.hidden, share=0.05, jitter=0.05),
    "all, a column redrawn": partial(planting.redrawn, share=0),
}


def random_faults(rng: np.random.Generator) -> list[Fault]:
    """Each with even odds, and at most one kind of repeated visits."""
    visits = [[], [repeated], [skewed]][rng.integers(3)]
    return [*visits, *(fault for fault in FAULTS[2:] if rng.random() < 0.5)]


def untidy_trial(faults: Sequence[Fault], size: int, seed: int, folder: Path) -> Population:
    """`size` training patients of an extract, as its unedited draft tells them apart."""
    rng = np.random.default_rng(seed)
    rows = ward(size * 9 // 4, rng)
    for fault in faults:
        rows = fault(rows, rng)
    if undeclared_id not in faults and {repeated, skewed, registered_twice} & set(faults):
        rows["patient_id"] = rows[_PERSON].map("P{:05}".format)
    rows.drop(columns=_PERSON).to_csv(folder / "extract.csv", index=False)
    draft = compose(Source(path=str(folder / "extract.csv")), Choices(target="y"))
    table = load_cohort(draft.request)
    trial = deal(table.rows, table.schema, table.patient_keys, size, seed, scratch=folder)
    # The second registration of a patient who was dealt is no fresh patient.
    dealt = pd.concat([trial.train, trial.split.holdout]).drop_duplicates()
    again = trial.fresh.merge(dealt, how="left", indicator=True)["_merge"] == "both"
    fresh = trial.fresh[~again].reset_index(drop=True)
    return Population(trial.split.with_rows(identifiers=table.identifiers), fresh)


def outcomes(seed: int, size: int, folder: Path) -> dict[str, bool]:
    """Whether the gate was right, on one cohort with random faults."""
    trial = untidy_trial(random_faults(np.random.default_rng(seed)), size, seed, folder)
    fresh = verdicts(trial.plant(planting.fresh), CONTROLLED)
    control = judge(run_control(trial.split).findings, CONTROLLED)
    return {
        "fresh patients pass": set(fresh.values()) == {"pass"},
        "control caught": any(outcome.verdict == "fail" for outcome in control),
        **{
            f"{name} refused": bool(
                {*failed_rules(trial.plant(leak), CONTROLLED)} - {"rare_values"}
            )
            for name, leak in LEAKS.items()
        },
    }


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--cohorts", type=int, default=100)
    options = parser.parse_args()
    right: Counter[str] = Counter()
    with harness.workshop(options.keep) as place, threadpool_limits(1):
        for seed in range(options.cohorts):
            found = outcomes(seed, 2000, Path(place))
            right.update({name: int(is_right) for name, is_right in found.items()})
            if not all(found.values()):
                print(seed, found, flush=True)
    harness.save("untidy_cohorts", "2,000 patients", {"cohorts": options.cohorts, **right})


if __name__ == "__main__":
    main()
