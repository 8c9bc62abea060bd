"""Whether released files give the whole real cohort's estimates, analysed as a recipient would.

undeclared: a run that declares only a target, and a battery of random regressions on its file.
  With --file, the battery alone, on a CSV that another tool made from the table.
declared: a run with formulas of every kind, and the published Cox coefficients.
coverage: made-up cohorts with known effects, and the recipient's corrected intervals. It makes
  and chooses the rows in this process, without the gate.
tracing: runs on made-up cohorts, against an attacker who knows their population.
cost: the processor time of a run, over that of the same run without any choice of rows.

Files are analysed with statsmodels and lifelines, and none of the product's coding.
"""

import json
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout, suppress
from functools import partial
from io import StringIO
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import statsmodels.api as sm
from lifelines import CoxPHFitter
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from statsmodels.formula import api as formulas

from benchmarks.harness import arguments, record_of, save, trial_site, workshop
from gatekeeper.analyses.figures import aimed_at
from gatekeeper.cli.main import main as command
from gatekeeper.cohort.cohort import Cohort
from gatekeeper.core.analysis import Analysis
from gatekeeper.core.guidance import Guidance
from gatekeeper.core.record import Record
from gatekeeper.core.schema import Column, Schema
from gatekeeper.core.usefulness import Usefulness
from gatekeeper.evaluation.metrics.agreement import analysis_results
from gatekeeper.evaluation.metrics.usefulness.undeclared import undeclared
from gatekeeper.evaluation.trial import Split, Trial
from gatekeeper.pipeline import plan
from gatekeeper.synthesis.recipe import Recipe
from gatekeeper.synthesis.synthesise import Synthetic, TrainingSet, synthesise

CELL = 5
# Each table's file, target, follow-up, and the columns that are left out.
TABLES = {
    "aids": ("aids/aids.csv", "infected", ("time", "infected"), ()),
    "rotterdam": ("rotterdam/rotterdam.csv", "death", ("dtime", "death"), ("pid",)),
    "mgus2": ("mgus2/mgus2.csv", "death", ("futime", "death"), ("id",)),
    "pbc": ("pbc/pbc.csv", "status", None, ("id",)),
    "adult": ("adult/adult.csv.gz", "Salary", None, ()),
    "support2": (
        "support2/support2.csv.gz",
        "hospdead",
        None,
        ("death", "d.time", "slos", "sfdm2", "surv2m", "surv6m"),
    ),
}
DECLARED = {
    "aids": [
        "cox: time, infected ~ C(trt) + age + log1p(cd40) + strata(strat)",
        "linear: cd420 ~ treat * gender + I(age**2) + age + bs(wtkg, knots=[70, 80])",
        "poisson: infected ~ treat + karnof + offset(log(time))",
    ],
    "rotterdam": ["cox: days, failed ~ C(size) + grade + C(spread)"],
    "mgus2": ["cox: ptime, pstat ~ mspike + age + sex"],
    "pbc": ["cox: time, died ~ log(bili) + log(protime)"],
}
# From doi 10.7326/M22-0844, and two vignettes of R's survival package.
PUBLISHED = {
    "rotterdam": [0.383, 0.664, 0.375, 0.360, 1.063],
    "mgus2": [0.8840, 0.0163, -0.0050],
    "pbc": [0.931, 2.891],
}


def table(name: str, data: Path) -> pd.DataFrame:
    rows = pd.read_csv(data / TABLES[name][0], skipinitialspace=True, na_values="?")
    return rows.drop(columns=list(TABLES[name][3])).reset_index(drop=True)


def as_published(name: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the table with the columns that the published analysis derives."""
    if name == "pbc":
        return rows.assign(died=1 * (rows.status == 2)).drop(columns="status")
    if name != "rotterdam":
        return rows
    days = rows.dtime.where((rows.death == 1) & (rows.recur == 0), rows.rtime)
    return rows.drop(columns=["rtime", "recur", "dtime", "death", "nodes"]).assign(
        size=rows["size"].map({"<=20": "a small", "20-50": "b medium", ">50": "c large"}),
        spread=pd.cut(rows.nodes, [-1, 0, 3, 99], labels=["a none", "b few", "c more"]).astype(str),
        days=days.clip(upper=1826),
        failed=1 * ((rows.recur + rows.death > 0) & (days <= 1826)),
    )


def released(
    rows: pd.DataFrame, flags: list[str], place: Path, options: Any, seed: int
) -> tuple[Record, pd.DataFrame | None]:
    """Run `init` and `run`, through the command line's entry point in this process."""
    folder = Path(mkdtemp(dir=place))
    rows.to_csv(folder / "data.csv", index=False)
    site, request = trial_site(folder, seed), folder / "request.yaml"
    chosen = ["--models", options.models] if options.models else []
    for words in (
        ["init", folder / "data.csv", *flags, "--policy", options.policy, "-o", request],
        ["run", request, "--site", site, "--out", folder / "run", "--effort", options.effort],
    ):
        with redirect_stdout(StringIO()) as output:
            code = command([*map(str, words), *chosen * (words[0] == "run"), "--json"])
        assert code in (0, 3), json.loads(output.getvalue())
    record = record_of(folder / "run")
    return record, record.file and pd.read_csv(next(folder.glob(f"run/*/{record.file.name}")))


def summary(record: Record) -> dict[str, Any]:
    if not (name := record.decision.selected) or not record.usefulness:
        return {"status": "refused", "tried": [c.name for c in record.candidates]}
    chosen, task = record.candidate(name), record.usefulness.task[:1]
    membership = next(f for f in chosen.findings if f.rule == "membership")
    return {
        "candidate": name,
        "figures": chosen.final.figures if chosen.final else 0,
        "rehearsals": chosen.rehearsal and chosen.rehearsal.rehearsals,
        "membership": [round(x or 0, 3) for x in (membership.value, membership.upper)],
        "task_gap": next((round(t.real - t.synthetic, 3) for t in task), None),
        "detection": round(record.usefulness.detection_auc or 0, 3),
    }


def within_one_error(
    real: pd.DataFrame, file: pd.DataFrame, follow_up: tuple[str, str] | None, models: int
) -> dict[str, float]:
    """Regress a random column on three others. A category is its commonest level, or not."""
    usual = {name: real[name].mode()[0] for name in real if real[name].nunique() > 1}
    flags = [n for n in usual if n in file and (real[n].dtype == object or real[n].nunique() == 2)]
    amounts = [name for name in usual if name in file and name not in flags]

    def coded(rows: pd.DataFrame) -> pd.DataFrame:
        marked = {
            name: (rows[name] == (usual[name] if real[name].dtype == object else real[name].max()))
            .astype(float)
            .where(rows[name].notna())
            for name in flags
        }
        return rows[amounts].apply(pd.to_numeric, errors="coerce").assign(**marked)

    def fitted(kind: str, rows: pd.DataFrame, left: list[str], right: list[str]) -> np.ndarray:
        rows = rows[[*left, *right]].dropna()
        if kind == "cox":
            rows[right] /= sides[0][right].std()
            model = CoxPHFitter().fit(rows, *left, fit_options={"step_size": 0.5})
            return np.array([model.params_, model.standard_errors_])
        terms = rows[right].assign(product=rows[right[0]] * rows[right[1]], one=1)
        terms = terms if kind == "interaction" else terms.drop(columns="product")
        logistic = partial(sm.GLM, family=sm.families.Binomial())
        model = (logistic if kind == "logistic" else sm.OLS)(rows[left[0]], terms).fit()
        wanted = ["product"] if kind == "interaction" else right
        return np.array([model.params[wanted], model.bse[wanted]])

    def near(kind: str) -> Iterator[bool]:
        for _ in range(models // 4 if kind == "cox" else models):
            left = [rng.choice(flags if kind == "logistic" else amounts)]
            left = list(follow_up) if kind == "cox" and follow_up else left
            right = list(rng.choice([n for n in sides[0] if n not in left], 3, replace=False))
            with suppress(ValueError), warnings.catch_warnings(action="ignore"):
                values, errors = fitted(kind, sides[0], left, right)
                found = np.full(len(values), np.nan)
                with suppress(ValueError):
                    found = fitted(kind, sides[1], left, right)[0]
                finite = (errors > 1e-10) & ((errors < 50) | (kind in ("linear", "interaction")))
                yield from (np.abs(found - values) <= errors)[finite]

    rng, sides = np.random.default_rng(2024), (coded(real), coded(file))
    kinds = ["linear", "logistic", "interaction", *["cox"] * bool(follow_up)]
    return {kind: round(float(np.mean(list(near(kind)))), 2) for kind in kinds}


def recipients_fit(text: str, rows: pd.DataFrame, bounds: pd.Series) -> pd.DataFrame:
    """A spline gets the real range as its bounds, so that its coefficients compare."""
    kind, left, right = (part.strip() for part in text.replace(":", "~", 1).split("~"))
    right = right.replace("80])", f"80], lower_bound={bounds.min()}, upper_bound={bounds.max()})")
    right, _, offset = right.replace("log", "np.log").partition(" + offset(np.log(")
    right, _, strata = right.partition(" + strata(")
    if kind == "cox":
        time, event = left.split(", ")
        rows = rows.dropna(subset=[name for name in rows if name in right])
        by = rows[strata[:-1]].to_numpy() if strata else None
        model = formulas.phreg(f"{time} ~ {right}", rows, status=event, strata=by, ties="efron")
    elif kind == "poisson":
        model = formulas.poisson(f"{left} ~ {right}", rows, exposure=rows[offset[:-2]])
    else:
        model = formulas.ols(f"{left} ~ {right}", rows)
    found = model.fit(disp=0)
    figures = pd.DataFrame({"value": found.params, "error": found.bse}, model.exog_names)
    return figures.drop("Intercept", errors="ignore")


def declared(name: str, real: pd.DataFrame, file: pd.DataFrame) -> dict[str, Any]:
    bounds, worst = real.get("wtkg", pd.Series([0])), {}
    for text in DECLARED[name]:
        truth, found = (recipients_fit(text, rows, bounds) for rows in (real, file))
        off = ((found.value - truth.value) / truth.error).abs()
        if "bs(" in text:  # a few patients' coefficient, which the product neither shows nor meets
            worst["spline_tail"] = round(off.pop(off.index[-1]), 3)
        worst[text.split(":")[0]] = round(off.max(), 3)
    if name in PUBLISHED:
        nearest = [(truth.value - value).abs().idxmin() for value in PUBLISHED[name]]
        off = (found.value[nearest] - PUBLISHED[name]) / truth.error[nearest]
        worst["from_published"] = round(off.abs().max(), 3)
    return worst


def made_up(patients: int, seed: int, columns: int = 3) -> pd.DataFrame:
    """Older patients are treated more often and fare worse. Of the markers, the first acts."""
    rng = np.random.default_rng(seed)
    age, markers = rng.normal(60, 10, patients).round(), rng.normal(size=(patients, columns))
    markers += 0.5 * rng.normal(size=(patients, 1))
    treated = 1.0 * (rng.random(patients) < expit((age - 60) / 15))
    risk = 0.4 * treated + (age - 60) / 20 + 0.2 * markers[:, 0]
    until, end = rng.exponential(500 / np.exp(risk)), rng.uniform(200, 1000, patients)
    return (
        pd.DataFrame(markers.round(2))
        .add_prefix("marker")
        .assign(age=age, treated=treated, score=(risk + rng.normal(size=patients)).round(2))
        .assign(relapsed=1.0 * (rng.random(patients) < expit(risk - 0.5)))
        .assign(days=np.ceil(np.minimum(until, end)), died=1.0 * (until < end))
    )


def cohort_of(rows: pd.DataFrame, *analyses: Analysis) -> Cohort:
    columns = tuple(Column(name=name, type="number") for name in rows)
    return Cohort.flat(Schema(columns=columns, analyses=analyses), rows.astype(float))


def covered(seed: int, patients: int, figures: int) -> dict[str, float]:
    """One kind of model is declared, and the others are not. `treated` has the effect 0.4."""
    lefts = {"linear": "score", "logistic": "relapsed", "cox": "days, died"}
    models = [Analysis(kind=k, formula=f"{v} ~ treated + age + marker0") for k, v in lefts.items()]
    rows, asked = made_up(patients, seed), models[seed % 3]
    cohort = cohort_of(rows, asked)
    recipe = Recipe(
        name="m",
        model="boosted",
        title="",
        effort="quick",
        rows=patients,
    )
    recipe = recipe.model_copy(update={"figures": figures})
    drawn = synthesise(recipe, TrainingSet(cohort.of(np.arange(patients * 4 // 5)), CELL), seed)
    assert drawn.drawn
    aims = aimed_at(cohort, CELL, figures * 5 // 4)
    file = Synthetic(drawn.drawn(), 0, 0).steered(patients, aims, seed).cohort
    everything, nobody = cohort_of(rows, *models), np.full(patients, False)
    settings = {"smallest_cell": CELL, "seed": seed, "scratch": Path()}
    split = Split(cohort=everything, held_out=nobody, schema=everything.schema, **settings)
    trial, found = Trial(split=split, synthetic=file), {}
    usefulness = Usefulness(error_factor=undeclared(trial)[1])
    general = Guidance(usefulness, patients, patients, None, False).factor
    for result in analysis_results(trial):
        is_declared, estimate = result.kind == asked.kind, result.contrasts[0].synthetic
        assert estimate
        reach = (estimate.upper - estimate.value) * (
            result.error_factor if is_declared else general
        )
        key = "declared" if is_declared else f"undeclared {result.kind}"
        found[key] = float(abs(estimate.value - 0.4) <= reach)
        if is_declared:
            real = result.contrasts[0].real
            found["the real rows"] = float(real.lower <= 0.4 <= real.upper)
    return found


def traced(real: pd.DataFrame, file: pd.DataFrame, figures: int, columns: int) -> float:
    """Return the AUC of an attacker who knows the population, and which figures were aimed at."""
    aims = aimed_at(cohort_of(real), CELL, figures)
    population, others = (made_up(size, 10**6 + size, columns) for size in (60_000, 20_000))
    known, inside, outside, made = (
        aims.by_patient(cohort_of(rows[real.columns])) for rows in (population, real, others, file)
    )
    centre, spread = known.mean(axis=0), np.cov(known.T) + 1e-3 * np.eye(known.shape[1])
    scores = (np.vstack([inside, outside]) - centre) @ np.linalg.solve(
        spread, made.mean(0) - centre
    )
    return round(roc_auc_score(np.arange(len(scores)) < len(inside), scores), 3)


def cost(run: Callable[[], tuple[Record, Any]]) -> dict[str, Any]:
    def timed() -> tuple[float, dict[str, Any]]:
        started, (record, _) = sum(os.times()[:4]), run()
        return sum(os.times()[:4]) - started, summary(record)

    seconds, chosen = timed()  # first, so that it pays for the imports
    with patch.object(plan, "figures_afforded", lambda *_: 0):
        without, plain = timed()
    return {"ratio": round(seconds / without, 2), "chosen": chosen, "plain": plain}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("part", choices=["undeclared", "declared", "coverage", "tracing", "cost"])
    parser.add_argument("names", nargs="*", help="tables, or cohort sizes; default: all")
    parser.add_argument("--models", help="default: all")
    parser.add_argument("--effort", default="standard")
    parser.add_argument("--policy", default="controlled-research")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--cohorts", type=int, default=300)
    parser.add_argument("--battery", type=int, default=120, help="models of each kind")
    parser.add_argument("--file", type=Path)
    options = parser.parse_args()
    part, names = options.part, options.names
    if part == "coverage":
        seeds = range(1000, 1000 + options.cohorts)  # none of those that the factor was chosen on
        found = pd.DataFrame(covered(seed, 600, 20) for seed in seeds).mean()
        save("analyses", f"coverage, {options.cohorts} cohorts", found.round(3).to_dict())
        return
    everything = {"undeclared": set(TABLES) - {"pbc"}, "declared": DECLARED, "cost": ["aids"]}
    with workshop(options.keep) as place:
        for name in names or sorted(everything.get(part, ("500", "2000", "20000"))):
            for seed in range(options.seeds):
                how = f"{options.models or 'all'}, {options.effort}, {options.policy}, seed {seed}"
                key = f"{part}, {name}, {options.file.name if options.file else how}"
                save("analyses", key, measure(name, seed, Path(place), options))


def measure(name: str, seed: int, place: Path, options: Any) -> dict[str, Any]:
    if options.part == "tracing":
        # A small cohort is released only if it is narrow, and its target easy to predict.
        markers, target = (14, "relapsed") if int(name) > 1000 else (3, "died")
        real, flags = made_up(int(name), seed, markers), ["--target", target]
    elif options.part == "declared":
        real = as_published(name, table(name, options.data))
        flags = [word for text in DECLARED[name] for word in ("--analysis", text)]
    else:
        real, flags = table(name, options.data), ["--target", TABLES[name][1]]
    if options.file:
        return within_one_error(real, pd.read_csv(options.file), TABLES[name][2], options.battery)
    if options.part == "cost":
        return cost(partial(released, real, flags, place, options, seed))
    record, file = released(real, flags, place, options, seed)
    found = summary(record)
    if file is None:
        return found
    if options.part == "tracing":
        return found | {"outside": traced(real, file, max(found["figures"], 20), markers)}
    if options.part == "declared":
        return found | declared(name, real, file)
    return found | within_one_error(real, file, TABLES[name][2], options.battery)


if __name__ == "__main__":
    main()
