"""Runs every analysis that the runs allow, and writes its table and figure."""

import json
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from gatekeeper.core.policy import Policy
from gatekeeper.study import figures, medians, meta, pooled, shortcut
from gatekeeper.study.runs import Runs, TooFew, load_runs, models_only

_FIGURES = {
    "medians": figures.medians,
    "pca_map": figures.positions,
    "pca_correlations": figures.correlations,
    "pc1_stability": figures.stability,
}


def write_study(folders: Sequence[Path], out: Path, policies: Sequence[Policy]) -> dict[str, Any]:
    """Returns what it also writes as `study.json`: every table, and what was left out."""
    runs = load_runs(folders)
    own = {record.policy.name: record.policy for record in runs.records}
    judged_by = list((own | {policy.name: policy for policy in policies}).values())
    out.mkdir(parents=True, exist_ok=True)
    tables, left_out = {}, list(runs.left_out)
    for name, analysis in _analyses(runs, judged_by).items():
        for suffix in ("csv", "png"):  # an earlier study's result must not pass for this one's
            (out / f"{name}.{suffix}").unlink(missing_ok=True)
        try:
            table = analysis()
        except TooFew as needed:
            left_out.append(f"{name}: it needs {needed}.")
            continue
        flat = table.round(4).reset_index()
        flat.replace(r"^([=+\-@])", r"'\1", regex=True).to_csv(out / f"{name}.csv", index=False)
        tables[name] = json.loads(flat.to_json(orient="records"))
        if name in _FIGURES:
            _FIGURES[name](table).savefig(out / f"{name}.png", dpi=130)
    study = {
        "version": 1,
        "runs": len(runs.records),
        "datasets": list(dict.fromkeys(runs.datasets)),
        "metrics": len(runs.families),
        "left_out": left_out,
        "tables": tables,
    }
    (out / "study.json").write_text(json.dumps(study, indent=1), encoding="utf-8")
    return study


def _analyses(runs: Runs, policies: Sequence[Policy]) -> dict[str, Callable[[], pd.DataFrame]]:
    middle = cache(lambda: medians.family_medians(runs))
    pca = cache(lambda: pooled.Pooled(runs))
    trials = cache(lambda: shortcut.shortcut_trials(runs, policies))
    harder = cache(lambda: shortcut.shortcut_trials(runs, policies, without="boosted"))
    return {
        "medians": middle,
        "medians_by_model": lambda: middle().groupby("model").median(),
        "medians_by_dataset": lambda: models_only(middle()).groupby("dataset").median(),
        "dunn_models": lambda: medians.dunn_tests(middle(), "model"),
        "dunn_datasets": lambda: medians.dunn_tests(middle(), "dataset"),
        "best_models": lambda: medians.best_models(runs),
        "pca_variance": lambda: pca().variance(),
        "pca_map": lambda: pca().positions(),
        "pca_correlations": lambda: pca().correlations(),
        "pc1_agreement": lambda: pca().agreement(),
        "pc1_stability": lambda: pca().stability(),
        "pc1_seeds": lambda: pooled.across_seeds(runs),
        "meta_features": lambda: meta.meta_features(runs),
        "meta_correlations": lambda: meta.meta_correlations(runs),
        "meta_trees": lambda: meta.best_model_trees(runs),
        "shortcut_runs": trials,
        "shortcut": lambda: shortcut.shortcut_summary(trials()),
        "shortcut_runs_without_boosted": harder,
        "shortcut_without_boosted": lambda: shortcut.shortcut_summary(harder()),
        "shortcut_thresholds": lambda: shortcut.tuned_thresholds(trials()),
    }
