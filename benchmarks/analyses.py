"""Whether synthetic files give the real rows' estimates, analysed as a recipient would.

studies: five public studies, each drafted by `init`, split and synthesised once for each seed.
coverage: made-up cohorts with a known effect, and the recipient's corrected intervals.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from scipy.special import expit
from statsmodels.formula import api as formulas

from benchmarks.harness import arguments, save, workshop
from gatekeeper.core.analysis import Analysis, read_formula
from gatekeeper.core.request import Request, Source
from gatekeeper.core.schema import Column, Schema
from gatekeeper.data.cohort import load_cohort
from gatekeeper.data.draft import Choices, compose
from gatekeeper.execution.tasks import Recipe
from gatekeeper.generators.catalogue import CATALOGUE
from gatekeeper.measuring.comparison import Comparison, RealData
from gatekeeper.metrics.analyses.agreement import analysis_results, estimates_finding
from gatekeeper.metrics.usefulness.shrinkage import shrinkage
from gatekeeper.pipeline.cohort_split import split
from gatekeeper.pipeline.synthesis import TrainingSet, synthesise

CELL = 5
# Each study's file, the analysis as declared, and its right-hand side as the recipient writes it.
STUDIES = {
    "aids": ("aids/aids.csv", "cox: time, infected ~ trt + age + cd40", "C(trt) + age + cd40"),
    "rotterdam": (
        "rotterdam/rotterdam.csv",
        "cox: days, failed ~ size + grade + spread",
        "C(size, Treatment('<=20')) + grade + C(spread, Treatment('none'))",
    ),
    "mgus2": ("mgus2/mgus2.csv", "cox: ptime, pstat ~ mspike + age + sex", "mspike + age + sex"),
    "support2": (
        "support2/support2.csv.gz",
        "logistic: hospdead ~ diabetes + age + sex + dzclass",
        "diabetes + age + sex + dzclass",
    ),
    "pbc": (
        "pbc/pbc.csv",
        "cox: time, status=2 ~ log_bili + log_protime",
        "log_bili + log_protime",
    ),
}
# In the order of the terms above: doi 10.7326/M22-0844, and two vignettes of R's survival package.
PUBLISHED = {
    "rotterdam": [0.383, 0.664, 0.375, 0.360, 1.063],
    "mgus2": [0.8840, 0.0163, -0.0050],
    "pbc": [0.931, 2.891],
}


def source_file(name: str, data: Path, folder: Path) -> Path:
    """With the columns that the published analysis derives."""
    path = data / STUDIES[name][0]
    if name == "rotterdam":
        rows = pd.read_csv(path)
        days = rows.dtime.where((rows.death == 1) & (rows.recur == 0), rows.rtime)
        rows = rows.drop(columns=["rtime", "recur", "dtime", "death", "nodes"]).assign(
            spread=pd.cut(rows.nodes, [-1, 0, 3, 99], labels=["none", "few", "more"]),
            days=days.clip(upper=1826),
            failed=((rows.recur + rows.death > 0) & (days <= 1826)).astype(int),
        )
    elif name == "pbc":
        rows = pd.read_csv(path)
        logs = np.log(rows[["bili", "protime"]]).round(3).add_prefix("log_")
        rows = rows.drop(columns=["bili", "protime"]).join(logs)
    else:
        return path
    rows.to_csv(folder / path.name, index=False)
    return folder / path.name


def recipients_fit(analysis: Analysis, terms: str, rows: pd.DataFrame) -> pd.DataFrame:
    """By the libraries' formulas, with none of the product's coding."""
    rows = rows[list(analysis.columns)].dropna()
    rows = rows.apply(lambda c: c if pd.to_numeric(c, "coerce").isna().any() else pd.to_numeric(c))
    if analysis.kind == "cox":
        rows[analysis.event] = rows[analysis.event] == float(analysis.event_value or 1)
        model = CoxPHFitter().fit(rows, analysis.time, analysis.event, formula=terms)
        return pd.DataFrame({"value": model.params_, "error": model.standard_errors_})
    formula = f"{analysis.outcome} ~ {terms}"
    linear = analysis.kind == "linear"
    found = (
        formulas.ols(formula, rows).fit() if linear else formulas.logit(formula, rows).fit(disp=0)
    )
    return pd.DataFrame({"value": found.params, "error": found.bse}).drop("Intercept")


def make(training: TrainingSet, model: str, effort: str, rows: int | None, seed: int) -> Comparison:
    module = CATALOGUE[model].module
    recipe = Recipe(name=model, model=model, title=model, module=module, effort=effort, rows=rows)
    real_data = RealData(
        schema=training.schema,
        train=training.rows,
        holdout=training.rows[:0],
        train_patients=training.patients,
        holdout_patients=training.patients[:0],
        smallest_cell=CELL,
        seed=seed,
        scratch=Path(),
    )
    return Comparison(real_data=real_data, rows=synthesise(recipe, training, seed).rows)


def study(name: str, path: Path, model: str, effort: str, seeds: int) -> dict[str, object]:
    _, declared, terms = STUDIES[name]
    request = compose(Source(path=str(path)), Choices(analysis=[declared])).request
    table, (analysis,) = load_cohort(request), request.analyses
    whole = recipients_fit(analysis, terms, table.rows)
    exposure = whole.index.str.contains(analysis.exposure)
    runs = []
    for seed in range(seeds):
        train = split(table, seed.to_bytes(32)).train
        training = TrainingSet(request, table.schema, CELL, train.rows, train.patients)
        made = make(training, model, effort, None, seed)
        real, synthetic = (recipients_fit(analysis, terms, r) for r in (train.rows, made.rows))
        shuffled = made.rows[analysis.exposure].sample(frac=1, random_state=seed).to_numpy()
        spoilt = Comparison(
            real_data=made.real_data, rows=made.rows.assign(**{analysis.exposure: shuffled})
        )
        run = {
            "distance": ((synthetic.value - real.value) / real.error)[exposure].abs().max(),
            "same_sign": (synthetic.value * real.value > 0)[exposure].all(),
            "rule": estimates_finding(made).value,
            "rule_when_shuffled": estimates_finding(spoilt).value,
            "modest_kept": next((g.median for g in shrinkage(made) if not g.strong), np.nan),
        }
        if name in PUBLISHED:
            run["from_published"] = ((synthetic.value - PUBLISHED[name]) / whole.error).abs().max()
        runs.append(run)
    found = pd.DataFrame(runs).astype(float).round(3).to_dict("list")
    return {"analysis": declared, "whole_cohort": whole.value.round(4).to_dict(), **found}


def made_up(kind: str, effect: float, patients: int, rng: np.random.Generator) -> pd.DataFrame:
    """Older patients are treated more often, and fare worse."""
    age = rng.normal(60, 10, patients).round()
    treated = (rng.random(patients) < expit((age - 60) / 15)).astype(float)
    risk = effect * treated + (age - 60) / 20
    rows = pd.DataFrame({"age": age, "treated": treated})
    if kind == "linear":
        return rows.assign(y=(risk + rng.normal(size=patients)).round(2))
    if kind == "logistic":
        return rows.assign(y=(rng.random(patients) < expit(risk - 0.5)).astype(float))
    until, end = rng.exponential(500 / np.exp(risk)), rng.uniform(200, 1000, patients)
    return rows.assign(days=np.ceil(np.minimum(until, end)), y=(until < end).astype(float))


def coverage(kind: str, effect: float, times: int, cohorts: int) -> dict[str, object]:
    """`times` is the file's size, as a multiple of the 300 patients behind it."""
    formula = f"{kind}: {'days, ' if kind == 'cox' else ''}y ~ treated + age"
    analysis = Analysis.model_validate(read_formula(formula, []))
    columns = tuple(Column(name=name, type="number") for name in analysis.columns)
    schema, request = Schema(columns=columns, analyses=(analysis,)), Request.model_construct()
    covered = []
    for seed in range(cohorts):
        rng = np.random.default_rng([seed, times, round(100 * effect)])
        rows = made_up(kind, effect, 300, rng)[schema.names]
        training = TrainingSet(request, schema, CELL, rows, np.arange(len(rows)))
        (result,) = analysis_results(make(training, "boosted", "quick", times * len(rows), seed))
        real, found = result.contrasts[0].real, result.contrasts[0].synthetic
        miss, reach = abs(found.value - effect), found.upper - found.value
        covered.append(
            {
                "real_rows": real.lower <= effect <= real.upper,
                "file_as_it_is": miss <= reach,
                "file_corrected": miss <= reach * result.error_factor,
            }
        )
    return {"cohorts": cohorts, **pd.DataFrame(covered).mean().round(3).to_dict()}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("part", choices=["studies", "coverage"])
    parser.add_argument("names", nargs="*", help="studies, or kinds of analysis; default: all")
    parser.add_argument("--model", default="boosted")
    parser.add_argument("--effort", default="standard")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--cohorts", type=int, default=100)
    options = parser.parse_args()
    if options.part == "coverage":
        for kind in options.names or ("linear", "logistic", "cox"):
            for effect, times in ((0, 1), (0, 10), (0.4, 1), (0.4, 10)):
                found = coverage(kind, effect, times, options.cohorts)
                save("analyses", f"coverage, {kind}, effect {effect}, {times}x rows", found)
        return
    with workshop(options.keep) as folder:
        for name in options.names or STUDIES:
            started, path = time.process_time(), source_file(name, options.data, Path(folder))
            found = study(name, path, options.model, options.effort, options.seeds)
            found |= {"effort": options.effort, "cpu_seconds": round(time.process_time() - started)}
            save("analyses", f"{name}, {options.model}", found)


if __name__ == "__main__":
    main()
