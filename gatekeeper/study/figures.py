"""The study's figures. Marks differ in shape as well as in colour."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from gatekeeper.core.measurement import FAMILIES
from gatekeeper.study.runs import models_only

_MARKERS = "osD^v<>Ph*Xpd"
_STYLES = {"fidelity": ("#1f4e79", "o"), "utility": ("#d98e04", "D"), "privacy": ("#7fb685", "s")}
_RELATIVE_CAP = 1.25
_ORDERS = {
    "fidelity_utility": "the order by median fidelity and utility",
    "privacy": "the order by median privacy",
    "unchanged_pc1": "its own order before the change",
}


def medians(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(13, 9), layout="constrained")
    for row, by in zip(figure.subplots(2, 2), ("model", "dataset"), strict=True):
        groups = models_only(table).groupby(by)
        for axes, suffix in zip(row, ("", "_relative"), strict=True):
            for shift, family in zip((-0.25, 0, 0.25), FAMILIES, strict=True):
                colour, marker = _STYLES[family]
                for place, (_, group) in enumerate(groups):
                    values = group[family + suffix].dropna().clip(upper=_RELATIVE_CAP)
                    x = np.full(len(values), place + shift)
                    label = None if place else family
                    axes.scatter(x, values, 14, colour, marker=marker, label=label)
            axes.set_xticks(range(len(groups)), list(groups.groups), rotation=35, ha="right")
            kind = f"relative to the real rows (up to {_RELATIVE_CAP})" if suffix else "score"
            axes.set_title(f"Median {kind}, by {by}")
    figure.axes[0].legend()
    return figure


def positions(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    axes = figure.subplots()
    markers = dict(zip(table.index.unique("model"), cycle(_MARKERS)))
    colours = {name: f"C{n}" for n, name in enumerate(table.index.unique("dataset"))}
    for (dataset, model), point in table.iterrows():
        axes.scatter(point.PC1, point.PC2, 45, colours[dataset], marker=markers[model])
    axes.set(xlabel="← fidelity and utility      PC1      privacy →", ylabel="PC2")
    models = [Line2D([], [], marker=m, color="0.3", ls="", label=n) for n, m in markers.items()]
    tables = [Patch(color=colour, label=name) for name, colour in colours.items()]
    figure.legend(handles=[*models, *tables], loc="outside right upper")
    return figure


def correlations(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(13, 0.25 * len(table) + 1), layout="constrained")
    for axes, component in zip(figure.subplots(1, 2), ("PC1", "PC2"), strict=True):
        ordered = table.sort_values(component)
        labels = [f"{metric} ({family[0].upper()})" for metric, family in ordered.family.items()]
        axes.barh(labels, ordered[component], color=[_STYLES[f][0] for f in ordered.family])
        axes.set(title=f"Correlation with {component}", xlim=(-1, 1))
    return figure


def stability(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 10), layout="constrained")
    changes, panels = table.index.unique("change"), table.groupby("against")
    for axes, (against, panel) in zip(figure.subplots(len(panels)), panels, strict=True):
        groups = panel.groupby("dataset")
        for number, ((dataset, rows), marker) in enumerate(zip(groups, cycle(_MARKERS))):
            x = np.arange(len(changes)) + 0.6 * (number / len(groups) - 0.5)
            spread = [rows["median"] - rows.lower, rows.upper - rows["median"]]
            axes.errorbar(x, rows["median"], np.abs(spread), fmt=marker, label=dataset)
        axes.set_xticks(range(len(changes)), changes)
        axes.set(ylabel="Spearman's ρ", title=f"PC1 against {_ORDERS[str(against)]}")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper")
    return figure
