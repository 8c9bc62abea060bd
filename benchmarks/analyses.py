"""Whether synthetic files give the real rows' estimates, analysed as a recipient would.

studies: five public studies, each drafted by `init` and taken through the gate once for each seed,
  with one model and the bounds of a run of all twelve.
coverage: made-up cohorts with a known effect, and the recipient's corrected intervals.
"""

from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from scipy.special import expit
from statsmodels.formula import api as formulas

from benchmarks.harness import arguments, save, workshop
from benchmarks.in_process import decide
from gatekeeper.cohort.cohort import Cohort
from gatekeeper.core.analysis import Analysis, read_formula
from gatekeeper.core.request import Request, Source
from gatekeeper.core.schema import Column, Schema
from gatekeeper.drafting import Choices, compose, render
from gatekeeper.evaluation.metrics.agreement import analysis_results, estimates_finding
from gatekeeper.evaluation.metrics.usefulness.shrinkage import shrinkage
from gatekeeper.evaluation.trial import Split, Trial
from gatekeeper.execution.options import Options
from gatekeeper.formats.store import read_table
from gatekeeper.pipeline.inputs import Checked, gather
from gatekeeper.selection.next_step import nearest_miss
from gatekeeper.site.trial import create_trial_site
from gatekeeper.synthesis.models.catalogue import CATALOGUE
from gatekeeper.synthesis.recipe import Recipe
from gatekeeper.synthesis.synthesise import TrainingSet, synthesise

CELL = 5
PATIENTS = 300  # of a made-up cohort
KINDS = ("linear", "logistic", "cox", "repeated")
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


def compared(training: TrainingSet, rows: pd.DataFrame) -> Trial:
    split = Split.from_rows(
        schema=training.schema,
        train=training.rows,
        holdout=training.rows[:0],
        train_patients=training.patients,
        holdout_patients=training.patients[:0],
        smallest_cell=CELL,
        seed=0,
        scratch=Path(),
    )
    return Trial.from_rows(split, rows)


def make(
    training: TrainingSet, model: str, effort: str, rows: int | None, seed: int
) -> pd.DataFrame:
    module = CATALOGUE[model].module
    recipe = Recipe(name=model, model=model, title=model, module=module, effort=effort, rows=rows)
    return synthesise(recipe, training, seed).cohort.records


def requested(name: str, data: Path, place: Path) -> Checked:
    folder = Path(mkdtemp(dir=place))
    source = Source(path=str(source_file(name, data, folder)))
    draft = compose(source, Choices(analysis=[STUDIES[name][1]]))
    (folder / "request.yaml").write_text(render(draft, folder), encoding="utf-8")
    create_trial_site(folder / "site", hospital="Benchmark")
    return gather(folder / "request.yaml", folder / "site", Options())


def study(name: str, whole: Checked, place: Path, options: Options) -> dict[str, object]:
    """Distances are in the training rows' standard errors, and for the exposure's worst level."""
    table, terms, (analysis,) = whole.table, STUDIES[name][2], whole.request.analyses
    record, work = decide(whole, np.arange(len(table.rows)), place, options, secret=options.seed)
    chosen = record.decision.selected or nearest_miss(
        record.candidates, record.decision.assessments
    )
    train, rows = (
        read_table(path, table.schema)
        for path in (work.folder / "train.parquet", work.candidate(chosen))
    )
    training = TrainingSet(
        Cohort.flat(table.schema, train, np.arange(len(train)), whole.request.rules), CELL
    )
    cohort, real, synthetic = (
        recipients_fit(analysis, terms, r) for r in (table.rows, train, rows)
    )
    exposure = real.index.str.contains(analysis.exposure)
    findings = {finding.rule: finding for finding in record.candidate(chosen).findings}
    shuffled = rows[analysis.exposure].sample(frac=1, random_state=options.seed).to_numpy()
    spoilt = compared(training, rows.assign(**{analysis.exposure: shuffled}))
    kept = next(group for group in shrinkage(compared(training, rows)) if not group.strong)
    figures = {
        "distance": ((synthetic.value - real.value) / real.error)[exposure].abs().max(),
        "rule": findings["estimates"].value,
        "rule_when_shuffled": estimates_finding(spoilt).value,
        "membership": findings["membership"].value,
        "membership_upper": findings["membership"].upper,
        "modest_kept": kept.median,
        "modest_kept_lowest_tenth": kept.lowest_tenth,
    }
    if not options.seed:  # what the same model gives when nothing is declared
        undeclared = table.schema.model_copy(update={"analyses": ()})
        plain = make(
            replace(training, schema=undeclared), chosen.split("-")[0], options.effort, None, 0
        )
        misses = (recipients_fit(analysis, terms, plain).value - real.value) / real.error
        figures["distance_undeclared"] = misses[exposure].abs().max()
    if name in PUBLISHED:
        figures["cohort_from_published"] = (cohort.value - PUBLISHED[name]).abs().max()
        figures["from_published"] = ((synthetic.value - PUBLISHED[name]) / cohort.error).abs().max()
    return {
        "status": record.decision.status,
        "candidate": chosen,
        "effort": options.effort,
        "same_sign": bool((synthetic.value * real.value > 0)[exposure].all()),
        **{key: None if value is None else round(value, 4) for key, value in figures.items()},
        "coefficients": {
            side: fitted.value.round(4).tolist()
            for side, fitted in (("cohort", cohort), ("training", real), ("file", synthetic))
        },
    }


def made_up(kind: str, effect: float, rng: np.random.Generator) -> pd.DataFrame:
    """Older patients are treated more often, fare worse, and have a marker that has no effect."""
    age = rng.normal(60, 10, PATIENTS).round()
    treated, marker = (rng.random((2, PATIENTS)) < expit((age - 60) / 15)).astype(float)
    risk = effect * treated + (age - 60) / 20
    rows = pd.DataFrame({"age": age, "treated": treated, "marker": marker})
    if kind == "logistic":
        return rows.assign(y=(rng.random(PATIENTS) < expit(risk - 0.5)).astype(float))
    if kind == "cox":
        until, end = rng.exponential(500 / np.exp(risk)), rng.uniform(200, 1000, PATIENTS)
        return rows.assign(days=np.ceil(np.minimum(until, end)), y=(until < end).astype(float))
    rows = rows.assign(y=risk + rng.normal(size=PATIENTS))
    if kind == "repeated":  # one to five measurements of each patient
        rows = rows.loc[rows.index.repeat(rng.integers(1, 6, PATIENTS))]
        rows = rows.assign(y=rows.y + rng.normal(0, 0.5, len(rows)))
    return rows.round(2)


def coverage(kind: str, effect: float, times: int, cohorts: int) -> dict[str, object]:
    """How often a 95% interval holds the truth. `times` is the file's rows for each real row."""
    left = "cox: days, y" if kind == "cox" else f"{kind.replace('repeated', 'linear')}: y"
    analysis, other = (
        Analysis.model_validate(read_formula(f"{left} ~ {terms}", []))
        for terms in ("treated + age", "marker + treated + age")
    )
    columns = tuple(Column(name=name, type="number") for name in other.columns)
    schema, request = Schema(columns=columns, analyses=(analysis,)), Request.model_construct()
    covered = []
    for seed in range(cohorts):
        rng = np.random.default_rng([seed, times, round(100 * effect), KINDS.index(kind)])
        rows = made_up(kind, effect, rng)[schema.names]
        patients = rows.index.to_numpy()
        training = TrainingSet(
            Cohort.flat(schema, rows.reset_index(drop=True), patients, request.rules), CELL
        )
        file = make(training, "boosted", "quick", times * len(rows), seed)
        (result,) = analysis_results(compared(training, file))
        real, found = result.contrasts[0].real, result.contrasts[0].synthetic
        miss, reach = abs(found.value - effect), found.upper - found.value
        marker = recipients_fit(other, "marker + treated + age", file).loc["marker"]
        general = np.sqrt(1 + len(file) / PATIENTS)
        covered.append(
            {
                "real_rows": real.lower <= effect <= real.upper,
                "file_as_it_is": miss <= reach,
                "file_corrected": miss <= reach * result.error_factor,
                "undeclared_as_it_is": abs(marker.value) <= 1.96 * marker.error,
                "undeclared_corrected": abs(marker.value) <= 1.96 * marker.error * general,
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
        for kind in options.names or KINDS:
            for effect, times in ((0, 1), (0, 10), (0.4, 1), (0.4, 10)):
                found = coverage(kind, effect, times, options.cohorts)
                save("analyses", f"coverage, {kind}, effect {effect}, {times}x rows", found)
        return
    with workshop(options.keep) as folder:
        for name in options.names or STUDIES:
            whole = requested(name, options.data, Path(folder))
            for seed in range(options.seeds):
                run = Options(models=(options.model,), effort=options.effort, seed=seed)
                found = study(name, whole, Path(folder), run)
                save("analyses", f"{name}, {options.model}, seed {seed}", found)


if __name__ == "__main__":
    main()
