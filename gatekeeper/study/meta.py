"""Whether a table's shape predicts how well it can be synthesised, or by which model."""

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.tree import DecisionTreeClassifier, export_text

from gatekeeper.core.measurement import FAMILIES
from gatekeeper.core.record import Record
from gatekeeper.core.schema import RELEASED_ROLES
from gatekeeper.study.medians import best_models, family_medians
from gatekeeper.study.runs import Runs, TooFew, models_only

_FOLDS = 5


def meta_features(runs: Runs) -> pd.DataFrame:
    table = {runs.datasets[run]: _features(runs.records[run]) for run in runs.first_runs}
    return pd.DataFrame.from_dict(table, orient="index").rename_axis("dataset")


def meta_correlations(runs: Runs) -> pd.DataFrame:
    """Spearman's ρ of each meta-feature with each family's score relative to the real rows."""
    features = meta_features(runs)
    if len(features) < 3:
        raise TooFew("runs on three different tables")
    relative = [f"{family}_relative" for family in FAMILIES]
    joined = models_only(family_medians(runs))[relative].join(features, on="dataset")
    return joined.corr(method="spearman").loc[features.columns, relative].rename_axis("feature")


def best_model_trees(runs: Runs) -> pd.DataFrame:
    """A decision tree from meta-features to the best model, scored by five-fold validation."""
    features = meta_features(runs)
    if len(features) < _FOLDS:
        raise TooFew(f"runs on {_FOLDS} different tables")
    table = {}
    for goal in ("fidelity_utility", "privacy"):
        best = best_models(runs)[goal]
        known, tree = features.loc[best.index], DecisionTreeClassifier(random_state=0)
        folds = KFold(_FOLDS, shuffle=True, random_state=0)
        guessed = cross_val_predict(tree, known, best, cv=folds)
        table[goal] = {
            "macro_f1": f1_score(best, guessed, average="macro"),
            "accuracy": np.mean(guessed == best),
            "commonest_winner_share": best.value_counts(normalize=True).max(),
            "tree": export_text(tree.fit(known, best), feature_names=list(known.columns)),
        }
    return pd.DataFrame.from_dict(table, orient="index").rename_axis("goal")


def _features(record: Record) -> dict[str, float]:
    types = pd.Series([c.type for c in record.cohort.columns if c.role in RELEASED_ROLES])
    spreads = record.usefulness.distributions if record.usefulness else ()
    classes = [d.real for d in spreads if d.column == record.cohort.target and d.categories]
    return {
        "rows": record.cohort.rows,
        "columns": len(types),
        "numeric_share": types.isin(["integer", "number", "date", "datetime"]).mean(),
        "categorical_share": types.isin(["category", "text"]).mean(),
        "boolean_share": (types == "boolean").mean(),
        "missing_share": np.mean([d.real_missing or 0 for d in spreads]) if spreads else np.nan,
        "largest_class_share": max(classes[0]) if classes else np.nan,
    }
