"""Median fidelity, utility and privacy by model and by table, and which of them differ."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from gatekeeper.core.measurement import FAMILIES
from gatekeeper.study.runs import ORIGINAL, Runs, TooFew, models_only


def family_medians(runs: Runs) -> pd.DataFrame:
    """For each table and model: each family's median score, and that relative to the real rows."""
    scores = runs.of_runs(runs.first_runs)
    originals = scores[scores.index.isin([ORIGINAL], level="model")].droplevel("model")
    relative = scores / originals.where(originals > 0).reindex(scores.index, level="dataset")
    return pd.DataFrame(
        {family: runs.median(scores, family) for family in FAMILIES}
        | {f"{family}_relative": runs.median(relative, family) for family in FAMILIES}
    )


def dunn_tests(medians: pd.DataFrame, by: str) -> pd.DataFrame:
    """Every pair of models, or of tables, for every column of `medians`."""
    medians = models_only(medians)
    if len(medians.index.unique("dataset")) < 2:
        raise TooFew("runs on two different tables")
    tests = {
        str(column): dunn(values.dropna().droplevel("model" if by == "dataset" else "dataset"))
        for column, values in medians.items()
    }
    return pd.concat(tests, names=["score", None]).droplevel(1)


def dunn(values: pd.Series) -> pd.DataFrame:
    """Dunn (1964) between the groups that the index names, with Bonferroni's correction.

    z = (mean rank a − mean rank b) / √((N(N+1)/12 − Σ(t³−t)/(12(N−1))) · (1/n_a + 1/n_b))
    """
    total, ties = len(values), values.value_counts().to_numpy(dtype=float)
    variance = total * (total + 1) / 12 - (ties**3 - ties).sum() / (12 * max(total - 1, 1))
    ranks = values.rank().groupby(level=0)
    means, sizes = ranks.mean(), ranks.size()
    pairs = list(combinations(means.index, 2))
    rows = []
    for a, b in pairs:
        error = np.sqrt(max(variance, 0) * (1 / sizes[a] + 1 / sizes[b]))
        z = (means[a] - means[b]) / error if error else 0.0
        rows.append((a, b, z, min(1.0, 2 * stats.norm.sf(abs(z)) * len(pairs))))
    return pd.DataFrame(rows, columns=["first", "second", "z", "p_bonferroni"])


def best_models(runs: Runs) -> pd.DataFrame:
    scores = models_only(runs.of_runs(runs.first_runs))
    medians = pd.DataFrame(
        {
            "fidelity_utility": runs.median(scores, "fidelity", "utility"),
            "utility": runs.median(scores, "utility"),
            "privacy": runs.median(scores, "privacy"),
        }
    )
    return medians.groupby("dataset").idxmax().map(lambda index: index[1])
