"""One PCA over all tables and metrics, and how far its first component's order can be relied on."""

import warnings
from itertools import combinations

import numpy as np
import pandas as pd

from gatekeeper.selection.components import (
    Axes,
    Scaling,
    principal_axes,
    rescale,
    spearman,
    subsets,
)
from gatekeeper.study.runs import ORIGINAL, Runs, TooFew

_DROPPED = (0.1, 0.2, 0.3, 0.5)
_SCALINGS: tuple[Scaling, ...] = ("min-max", "z-score")
_COMPARED = ["fidelity_utility", "privacy", "unchanged_pc1"]


class Pooled:
    """A metric that does not apply to a table stands at its mean there, so it moves nothing."""

    def __init__(self, runs: Runs, chosen: list[int] | None = None) -> None:
        self.runs = runs
        self.scores = runs.of_runs(chosen or runs.first_runs)
        if min(len(self.scores), self.scores.shape[1]) < 3:
            raise TooFew("three fully measured candidates")
        self._matrix = self.scores.fillna(self.scores.mean()).fillna(0).to_numpy()
        self._is_privacy = (runs.families == "privacy").to_numpy()
        self.axes: Axes = principal_axes(self._matrix, self._is_privacy)
        index = self.scores.index
        is_model = index.get_level_values("model") != ORIGINAL
        self._models_of = {
            name: is_model & (index.get_level_values("dataset") == name)
            for name in index.unique("dataset")
        }

    def variance(self) -> pd.DataFrame:
        shares = self.axes.explained[:10]
        index = pd.Index([f"PC{n + 1}" for n in range(len(shares))], name="component")
        return pd.DataFrame({"explained": shares, "cumulative": shares.cumsum()}, index=index)

    def positions(self) -> pd.DataFrame:
        return pd.DataFrame(self.axes.positions[:, :2], self.scores.index, ["PC1", "PC2"])

    def correlations(self) -> pd.DataFrame:
        """Pearson's r of each metric that varies with each of the two components."""
        varying = self.scores.loc[:, self.scores.nunique() > 1]
        table = pd.DataFrame({str(n): varying.corrwith(pc) for n, pc in self.positions().items()})
        return table.assign(family=self.runs.families).rename_axis("metric")

    def agreement(self) -> pd.DataFrame:
        """Spearman's ρ between PC1, read towards each end, and the order by the median score."""
        rhos = self._rhos(np.arange(self._matrix.shape[1]), "raw")
        table = pd.DataFrame(rhos, pd.Index(self._ranked(), name="dataset"), _COMPARED)
        return table.drop(columns="unchanged_pc1")

    def stability(self) -> pd.DataFrame:
        """The same after a change, and ρ with the unchanged PC1, with the middle 95% of draws."""
        metrics = self._matrix.shape[1]
        utility = int(np.argmax(self.runs.families.to_numpy() == "utility"))
        variants = {
            f"drop {share:.0%}": [
                self._rhos(kept, "raw")
                for kept in subsets(metrics, utility, share)
                if self._is_privacy[kept].any()
            ]
            for share in _DROPPED
        } | {scaling: [self._rhos(np.arange(metrics), scaling)] for scaling in _SCALINGS}
        spreads = [np.quantile(draws, [0.5, 0.025, 0.975], axis=0).T for draws in variants.values()]
        index = pd.MultiIndex.from_product(
            [variants, _COMPARED, self._ranked()], names=["change", "against", "dataset"]
        )
        return pd.DataFrame(np.reshape(spreads, (-1, 3)), index, ["median", "lower", "upper"])

    def _rhos(self, kept: np.ndarray, scaling: Scaling) -> np.ndarray:
        """By table, ρ of the kept metrics' PC1 with each of `_COMPARED`."""
        is_privacy, scores = self._is_privacy[kept], self.scores.to_numpy()[:, kept]
        first = principal_axes(rescale(self._matrix[:, kept], scaling), is_privacy).positions[:, 0]
        with warnings.catch_warnings(action="ignore"):  # none of them may apply to a table
            useful, private = (
                np.nanmedian(scores[:, s], axis=1) for s in (~is_privacy, is_privacy)
            )
        orders = np.nan_to_num([-useful, private, self.axes.positions[:, 0]])
        return np.array(
            [[spearman(first[rows], o[rows]) for o in orders] for rows in self._ranked().values()]
        )

    def _ranked(self) -> dict[str, np.ndarray]:
        ranked = {name: rows for name, rows in self._models_of.items() if rows.sum() >= 3}
        if not ranked:
            raise TooFew("a run with three fully measured models")
        return ranked


def across_seeds(runs: Runs) -> pd.DataFrame:
    """For each two runs on one table: ρ between their own PC1 orders, and their loadings."""
    table = []
    for a, b in combinations(range(len(runs.records)), 2):
        if runs.datasets[a] == runs.datasets[b]:
            one, other = Pooled(runs, [a]), Pooled(runs, [b])
            both = pd.concat([one.positions().PC1, other.positions().PC1], axis=1, join="inner")
            order = spearman(*both.drop(ORIGINAL, level="model", errors="ignore").to_numpy().T)
            loadings = spearman(one.axes.loadings[0], other.axes.loadings[0])
            seeds = f"{runs.records[a].seed} and {runs.records[b].seed}"
            table.append((runs.datasets[a], seeds, order, loadings))
    if not table:
        raise TooFew("two runs on the same table")
    return pd.DataFrame(table, columns=["dataset", "seeds", "order", "loadings"]).set_index(
        "dataset"
    )
