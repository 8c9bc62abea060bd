"""Labels that fix another column's value, leave it empty, have it filled in, or lie within it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.core.clinical_rules import Absent, ClinicalRule, Combination, Nested, Present
from gatekeeper.core.schema import Column
from gatekeeper.drafting.propose.rule_search import (
    MOST_EXCEPTIONS,
    MOST_OF_CHANCE,
    SMALLEST_CELL,
    RuleSearch,
    text_of,
)

LabelRule = Combination | Absent | Present

_MISSING, _FILLED = -1, -2
_SEARCHED_ROWS = 5000
_MOST_LABELS = 200
_MOST_CODES = 30  # an integer column with more values is a measurement
# What holds for a sliver of the rows, or nearly everywhere anyway, is mostly the habit of one
# ward or site. It is true, but no clinical rule.
_LEAST_ROWS = 0.01
_LEAST_CONTRAST = 0.2
_LEAST_CONTRAST_OF_LARGE_GROUP = 0.02  # few of all patients are pregnant, and no man is
_LARGE_GROUP = 0.25
# The exceptions allowed, of those that chance would give. A value in a field that does not apply is
# a slip, but an unusual label may be a small group of real patients.
_MISSING_OF_CHANCE, _VALUES_OF_CHANCE = 0.2, 0.04


@dataclass(frozen=True)
class _Fact:
    """The rows with the code `key` in one column hold `value` in another: a code, none or any."""

    key: int
    value: int
    share: float  # of all rows, those with the key
    contrast: float  # of all rows, those that hold something else
    patients: int
    exceptions: float  # of the rows with the key

    @property
    def surprise(self) -> float:
        """How many of its patients would hold something else by chance."""
        return self.patients * self.contrast


def conditions(search: RuleSearch, given: int) -> dict[int, str]:
    """The codes of a column that a rule may depend on, as the rule names them."""
    column, labels = search.schema.columns[given], search.coded[1][given]
    if column.is_temporal:
        return {_MISSING: ""}
    most = _MOST_LABELS if column.is_categorical else _MOST_CODES * (column.type == "integer")
    return dict(enumerate(map(text_of, labels))) if 2 <= len(labels) <= most else {}


def groups(
    search: RuleSearch, given: int, keys: dict[int, str]
) -> Iterator[tuple[int, np.ndarray]]:
    """The rows of each of these codes that enough patients hold."""
    line = search.coded[0][given]
    for key, rows in pd.Series(line).groupby(line).indices.items():
        if key in keys and len(pd.unique(search.patients[rows])) >= SMALLEST_CELL:
            yield int(key), rows


def label_rules(search: RuleSearch) -> list[LabelRule]:
    """The best supported first."""
    columns, codes = search.schema.columns, search.coded[0]
    shares = [np.bincount(line + 1, minlength=1) / len(line) for line in codes]
    found: list[tuple[bool, float, LabelRule]] = []
    for given, column in enumerate(columns):
        if keys := conditions(search, given):
            count, facts = _facts(search, shares, given, keys)
            for other, known in facts.items():
                found += _presence_rules(search, column, columns[other], keys, known)
                if not column.is_temporal and not columns[other].is_temporal:
                    found += _value_rules(search, column, other, keys, count, known)
    found.sort(key=lambda entry: (not entry[0], entry[2].nearly, -round(entry[1], 6)))
    return _without_repeats([(whole, rule) for whole, _, rule in found])


def _presence_rules(
    search: RuleSearch, given: Column, column: Column, keys: dict[int, str], known: list[_Fact]
) -> Iterator[tuple[bool, float, LabelRule]]:
    """A column must be filled in only by a label of which another leaves it empty."""
    for value, kind in ((_MISSING, Absent), (_FILLED, Present)):
        facts = _well_supported([f for f in known if f.value == value], search, _MISSING_OF_CHANCE)
        if not facts:
            return
        values, nearly = tuple(keys[f.key] for f in facts), any(f.exceptions for f in facts)
        rule = kind(column=column.name, given=given.name, values=values, nearly=nearly)
        yield not given.is_temporal, sum(fact.surprise for fact in facts), rule


def _value_rules(
    search: RuleSearch,
    given: Column,
    other: int,
    keys: dict[int, str],
    count: int,
    known: list[_Fact],
) -> Iterator[tuple[bool, float, LabelRule]]:
    name = search.schema.names[other]
    fixed = [fact for fact in known if fact.value >= 0]
    # A rare outcome is what a study is about, so it is never tidied away as a slip.
    if search.schema.target in (name, given.name):
        fixed = [fact for fact in fixed if not fact.exceptions]
    exact = {fact.key for fact in known if fact.value != _FILLED and not fact.exceptions}
    whole = len(exact) == count and len({fact.value for fact in fixed}) > 1
    fixed = fixed if whole else _well_supported(fixed, search, _VALUES_OF_CHANCE)
    if (surprise := sum(fact.surprise for fact in fixed)) >= search.needed:
        values = {keys[fact.key]: text_of(search.coded[1][other][fact.value]) for fact in fixed}
        nearly = any(fact.exceptions for fact in fixed)
        rule = Combination(column=name, given=given.name, values=values, nearly=nearly)
        yield whole, surprise, rule


def _well_supported(facts: list[_Fact], search: RuleSearch, of_chance: float) -> list[_Fact]:
    """Singled out from many, a key has to stand on its own evidence, a small one on twice that."""

    def strong(fact: _Fact) -> bool:
        large = fact.share >= _LARGE_GROUP
        tolerated = of_chance * fact.contrast if large or fact.value < 0 else 0
        plain = large and fact.contrast >= _LEAST_CONTRAST and not fact.exceptions
        return (
            fact.contrast >= (_LEAST_CONTRAST_OF_LARGE_GROUP if large else _LEAST_CONTRAST)
            and fact.exceptions <= tolerated
            and fact.surprise >= search.needed * (1 if plain else 2)
        )

    chosen = list(filter(strong, facts))
    return chosen if sum(fact.share for fact in chosen) >= _LEAST_ROWS else []


def _facts(
    search: RuleSearch, shares: list[np.ndarray], given: int, keys: dict[int, str]
) -> tuple[int, dict[int, list[_Fact]]]:
    """How many of the column's labels are common, and for each other column what they fix."""
    codes, count, facts = search.coded[0], 0, defaultdict(list)
    incomplete = np.flatnonzero([share[0] > 0 for share in shares])
    for key, rows in groups(search, given, keys):
        count += 1
        usual = (*_usual_values(codes, rows), *_usually_missing(codes, incomplete, rows))
        for other, value in usual:
            line, missing = codes[other, rows], shares[other][0]
            if value >= 0:
                held, concerned = line == value, (line != _MISSING).sum()
                otherwise = 1 - shares[other][value + 1] / (1 - missing)
            else:
                held, concerned = (line == _MISSING) == (value == _MISSING), len(rows)
                otherwise = 1 - missing if value == _MISSING else missing
            exceptions = 1 - held.sum() / concerned
            if other == given or exceptions > MOST_EXCEPTIONS or not otherwise:
                continue
            if (patients := len(pd.unique(search.patients[rows[held]]))) >= SMALLEST_CELL:
                share = len(rows) / codes.shape[1]
                facts[other].append(_Fact(key, value, share, otherwise, patients, exceptions))
    return count, facts


def _usual_values(codes: np.ndarray, rows: np.ndarray) -> list[tuple[int, int]]:
    """The columns with about one value in these rows. Most drop out after a few rows."""
    alive = np.arange(len(codes))
    for size, most in ((24, 0.13), (400, 2 * MOST_EXCEPTIONS), (4000, 2 * MOST_EXCEPTIONS)):
        block = np.sort(codes[np.ix_(alive, rows[:size])], axis=1)
        filled = (block != _MISSING).sum(axis=1)
        middle = block[np.arange(len(block)), -1 - filled // 2]
        same = filled - (block == middle[:, None]).sum(axis=1) <= most * filled
        alive, middle = alive[same], middle[same]
    return [
        (int(c), int(value)) for c, value in zip(alive, middle, strict=True) if value != _MISSING
    ]


def _usually_missing(
    codes: np.ndarray, incomplete: np.ndarray, rows: np.ndarray
) -> list[tuple[int, int]]:
    missing = (codes[np.ix_(incomplete, rows[:400])] == _MISSING).mean(axis=1)
    return [
        (int(other), _MISSING if share > 0.5 else _FILLED)
        for other, share in zip(incomplete, missing, strict=True)
        if min(share, 1 - share) <= 2 * MOST_EXCEPTIONS
    ]


def _without_repeats(found: list[tuple[bool, LabelRule]]) -> list[LabelRule]:
    """One rule for a pair of columns, and none for a column that another already settles."""
    kept: list[LabelRule] = []
    pairs, settled = set(), set()
    for whole, rule in found:
        pair = (rule.kind, frozenset(rule.names))
        if pair not in pairs and (rule.kind, rule.column) not in settled:
            kept.append(rule)
            pairs.add(pair)
            if whole:
                settled.add((rule.kind, rule.column))
    emptied = {rule.names for rule in kept if isinstance(rule, Absent)}
    return [rule for rule in kept if not isinstance(rule, Present) or rule.names in emptied]


def nested_labels(search: RuleSearch, known: Sequence[ClinicalRule]) -> list[Nested]:
    """Return the labels that lie within another column's, as a diagnosis does in its chapter.

    The rule names no label, so it also covers those that are too rare to be listed.
    """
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
