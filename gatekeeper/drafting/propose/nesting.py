"""Labels that lie within another column's, as a diagnosis does in its chapter."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gatekeeper.core.clinical_rules import ClinicalRule, Combination, Nested
from gatekeeper.drafting.propose.rule_search import MOST_EXCEPTIONS, MOST_OF_CHANCE, RuleSearch

_SEARCHED_ROWS = 5000


def nested_labels(search: RuleSearch, known: Sequence[ClinicalRule]) -> list[Nested]:
    """The rule names no label, so it also covers those that are too rare to be listed."""
    columns = search.schema.columns
    places = np.flatnonzero([column.is_categorical for column in columns])
    every, labels = search.coded
    codes = every[np.ix_(places, np.flatnonzero(search.independent)[:_SEARCHED_ROWS])]
    sizes = np.array([len(labels[place]) for place in places])
    listed = {frozenset(r.names): len(r.values) for r in known if isinstance(r, Combination)}
    by_chance = _differing(codes, np.arange(codes.shape[1]))[0]
    found: dict[str, Nested] = {}
    for child in np.argsort(sizes, kind="stable"):
        order = np.argsort(codes[child], kind="stable")
        line = codes[child, order]
        # One slip makes two pairs of neighbours differ.
        differing, pairs = _differing(codes, order, (line[1:] == line[:-1]) & (line[1:] >= 0))
        nested = differing <= np.minimum(2 * MOST_EXCEPTIONS, MOST_OF_CHANCE * by_chance)
        nested &= (pairs * by_chance >= 2 * search.needed) & (sizes <= sizes[child])
        for parent in np.flatnonzero(nested):
            names = columns[places[child]].name, columns[places[parent]].name
            if parent == child or names[1] in found or listed.get(frozenset(names)) == sizes[child]:
                continue
            if names[0] in found and found[names[0]].column == names[1]:
                continue
            both = pd.DataFrame(every[places[[child, parent]]].T)
            nearly = bool(both[(both >= 0).all(axis=1)].groupby(0)[1].nunique().max() > 1)
            if not (nearly and search.schema.target in names):
                found[names[1]] = Nested(column=names[0], within=names[1], nearly=nearly)
    return list(found.values())


def _differing(
    codes: np.ndarray, order: np.ndarray, counted: np.ndarray | bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """For each column, the share of neighbouring rows that differ, and how many were compared."""
    first, second = codes[:, order[:-1]], codes[:, order[1:]]
    compared = counted & (first >= 0) & (second >= 0)
    pairs = compared.sum(axis=1)
    return ((first != second) & compared).sum(axis=1) / np.maximum(pairs, 1), pairs
