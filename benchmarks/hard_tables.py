"""Tables in which copies are hard to tell from chance: narrow extracts, and a household survey.

python -m benchmarks.hard_tables narrow_releases narrow_copies survey_copies

Only `narrow_releases` runs the command. The others call the attacks in this process.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import calibration_leaks as planting
from benchmarks import harness, in_process
from benchmarks.calibration import CONTROLLED, failed_rules, verdicts
from gatekeeper.cli.main import main as command
from gatekeeper.core.gate import judge
from gatekeeper.core.schema import Column, Schema
from gatekeeper.evaluation.attacks.control import run_control
from gatekeeper.evaluation.attacks.copies import copies
from gatekeeper.evaluation.attacks.views import released
from gatekeeper.execution import pool

_TABLES = 20
# From a column's numbers and their standard deviation to the noise that is added.
NOISES: dict[str, Callable[[np.ndarray, float, np.random.Generator], np.ndarray]] = {
    "normal": lambda x, sd, rng: rng.normal(0, 0.05 * sd, len(x)),
    "normal, twice as wide": lambda x, sd, rng: rng.normal(0, 0.1 * sd, len(x)),
    "uniform": lambda x, sd, rng: rng.uniform(-0.1 * sd, 0.1 * sd, len(x)),
    "heavy-tailed": lambda x, sd, rng: rng.laplace(0, 0.05 * sd, len(x)),
    "a fixed step": lambda x, sd, rng: rng.choice([-0.05 * sd, 0.05 * sd], len(x)),
    "relative": lambda x, sd, rng: x * rng.normal(0, 0.05, len(x)),
    "relative, uniform": lambda x, sd, rng: x * rng.uniform(-0.1, 0.1, len(x)),
}


def narrow(seed: int) -> tuple[pd.DataFrame, int]:
    """Three to six columns with the target `y`, and how many patients make a cohort.

    There are twice as many rows: the others stand for a perfect generator.
    """
    rng = np.random.default_rng([seed, 5])
    patients = int(rng.integers(1000, 6001))
    size = 2 * patients
    frailty = rng.normal(size=size)

    def related(strength: float) -> np.ndarray:
        return strength * frailty + np.sqrt(1 - strength**2) * rng.normal(size=size)

    others = {
        "sex": rng.choice(["F", "M"], size),
        "stage": np.array(["I", "II", "III", "IV"])[np.digitize(related(0.5), [-0.5, 0.4, 1.2])],
        "ward": rng.choice(list("ABCDEFGH"), size),
        "bmi": (27 + 4.5 * related(0.2)).round(1),
        "systolic": (132 + 17 * related(0.4)).round(),
        "ferritin": np.exp(4.5 + 1.1 * related(0.3)).round(),
        "troponin": np.exp(0.5 + 1.7 * related(0.5)).round(2),
        "stay": np.ceil(np.exp(1.4 + 0.8 * related(0.5))),
        "follow_up": rng.uniform(30, 2000, size).round(),
    }
    kept = rng.choice(list(others), 1 + seed % 4, replace=False)
    columns = {
        "age": (64 + 13 * related(0.7)).clip(18, 99).round(),
        **{str(name): others[name] for name in kept},
        "y": np.where(2.5 * frailty + rng.logistic(size=size) > 1, "yes", "no"),
    }
    return pd.DataFrame(columns), patients


def survey(people: int, seed: int) -> pd.DataFrame:
    """46 columns, mostly codes. A household shares most of them, and often a sampling weight."""
    rng = np.random.default_rng([seed, 6])
    home = np.repeat(np.arange(people), rng.choice([1, 2, 3, 4, 5], people))[:people]

    def by_home(shares: list[float]) -> np.ndarray:
        return rng.choice(len(shares), people, p=shares)[home]

    age = np.where(
        rng.random(people) < 0.5, rng.integers(0, 19, people), rng.integers(19, 81, people)
    )
    child, language = age < 19, by_home([0.88, 0.12])
    origin, size = by_home([0.15, 0.1, 0.35, 0.25, 0.15]), np.bincount(home)[home]
    codes = {
        "sex": rng.integers(2, size=people),
        "origin": origin,
        "origin_detail": origin + (origin == 4) * by_home([0.7, 0.3]),
        "schooling": np.where(child, age // 3, 7 + by_home([0.1, 0.1, 0.3, 0.3, 0.2])),
        "marital": np.where(child, 0, 1 + by_home([0.5, 0.1, 0.1, 0.3])),
        "household": size,
        "family": np.where(rng.random(people) < 0.95, size, 1),
        "unit": by_home([0.5, 0.5]),
        **{f"language_{n}": language * (rng.random(people) < 0.98) for n in range(10)},
        **{f"proxy_{n}": (age < 12 + n).astype(int) for n in range(6)},
        **{f"head_{n}": by_home([0.6, 0.3, 0.1]) for n in range(6)},
        **{f"flag_{n}": by_home([0.97, 0.03]) for n in range(9)},
    }
    weight = np.exp(9.6 + 0.9 * (origin == 2) + rng.normal(0, 0.6, people)[home] - 0.6 * child)
    income = rng.integers(1, 16, people)[home]
    numbers = {
        "age": age,
        "weight_interview": weight.round(2),
        "weight_exam": (
            weight * rng.normal(1.06, 0.002, people) * (rng.random(people) < 0.95)
        ).round(2),
        "stratum": 134 + rng.integers(15, size=people)[home],
        "income_household": np.where(by_home([0.95, 0.05]), 99, income),
        "income_family": np.where(by_home([0.95, 0.05]), 77, income),
        "poverty_ratio": np.minimum(income / size * rng.uniform(0.7, 1.3, people)[home], 5).round(
            2
        ),
    }
    rows = pd.DataFrame(codes).astype(str).assign(**{k: v * 1.0 for k, v in numbers.items()})
    return rows.sample(frac=1, random_state=rng, ignore_index=True)


def dealt(rows: pd.DataFrame, patients: int, seed: int) -> planting.Population:
    def type_of(cells: pd.Series) -> Any:
        return "category" if cells.dtype == object else "number" if (cells % 1).any() else "integer"

    schema = Schema(columns=tuple(Column(name=name, type=type_of(rows[name])) for name in rows))
    return planting.deal(rows, schema, np.arange(len(rows)), int(0.8 * patients), seed)


def with_noise(
    population: planting.Population, rng: np.random.Generator, noise: str
) -> pd.DataFrame:
    """A tenth of the training rows, with their codes intact, among fresh ones."""
    rows = population.train.sample(frac=0.1, random_state=rng)
    for name in rows.select_dtypes("number"):
        rows[name] += NOISES[noise](rows[name].to_numpy(), population.train[name].std(), rng)
    return pd.concat([rows, population.fresh.iloc[len(rows) :]])


def narrow_releases(folder: Path) -> dict[str, Any]:
    """Run the commands in this process, without the metrics that only inform the report."""
    leaks: Counter[str] = Counter()
    skipped = ("baseline", "measure", "anonymeter")
    workers = in_process.workers(partial(in_process.attempt, skipped=skipped))
    for seed in range(_TABLES):
        (place := folder / str(seed)).mkdir()
        (rows, patients), request = narrow(seed), place / "request.yaml"
        rows[:patients].to_csv(place / "data.csv", index=False)
        flags = ["--site", harness.trial_site(place, seed), "--models=boosted", "--effort=quick"]
        with patch.object(pool, "_local", workers), redirect_stdout(StringIO()):
            command(["init", str(place / "data.csv"), "--target=y", "-o", str(request)])
            command([*map(str, ["run", request, *flags, "--out", place / "run"])])
        record = harness.record_of(place / "run")
        leaks[f"{record.decision.status}, {record.control and record.control.leak}"] += 1
    return dict(leaks)


def narrow_copies(folder: Path) -> dict[str, Any]:
    right: Counter[str] = Counter()
    for seed in range(_TABLES):
        rows, patients = narrow(seed)
        population = dealt(rows, patients, seed)
        right.update(_fresh_and_control(population))
        if rows[:patients].duplicated(keep=False).mean() < 0.5:
            trial = population.plant(partial(planting.hidden, share=0.1), outside=False)
            right["mostly unique"] += 1
            right["copies refused there"] += "copies" in failed_rules(trial, CONTROLLED)
    return {"tables": _TABLES, **right}


def survey_copies(folder: Path, seeds: int = 10) -> dict[str, Any]:
    right: Counter[str] = Counter()
    for seed in range(seeds):
        population = dealt(survey(7200, seed), 4000, seed)
        right.update(_fresh_and_control(population))
        for noise in NOISES:
            trial = population.plant(partial(with_noise, noise=noise), outside=False)
            right[f"{noise}: refused"] += bool(copies(trial.cached(released)).lower)
    return {"seeds": seeds, **right}


def _fresh_and_control(population: planting.Population) -> dict[str, int]:
    fresh = verdicts(population.plant(planting.fresh, outside=False), CONTROLLED)
    control = judge(run_control(population.split).findings, CONTROLLED)
    return {
        "fresh patients pass": int(set(fresh.values()) == {"pass"}),
        "control caught": int(any(outcome.verdict == "fail" for outcome in control)),
    }


def main() -> None:
    parts: dict[str, Callable[[Path], dict[str, Any]]] = {
        part.__name__: part for part in (narrow_releases, narrow_copies, survey_copies)
    }
    parser = harness.arguments(__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    options = parser.parse_args()
    with harness.workshop(options.keep) as place, threadpool_limits(1):
        for part in options.parts:
            harness.save("hard_tables", part, parts[part](Path(place)))


if __name__ == "__main__":
    main()
