"""Labels that fix another column's value, or leave it empty."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.core.clinical_rules import Absent, Combination
from gatekeeper.data.propose.rule_search import SMALLEST_CELL, RuleSearch

_GAP = -1
_MOST_LABELS = 200
_MOST_CODES = 30  # an integer column with more values is a measurement
# What holds for a sliver of the rows, or nearly everywhere anyway, is mostly the habit of one
# ward or site. It is true, but no clinical rule.
_LEAST_ROWS = 0.01
_LEAST_CONTRAST = 0.2
_LARGE_GROUP = 0.25


@dataclass(frozen=True)
class _Fact:
    """Every row with the code `key` in one column has the code `value`, or a gap, in another."""

    key: int
    value: int
    share: float  # of all rows, those with the key
    contrast: float  # of all rows, those that hold something else
    surprise: float  # how many of its patients would hold something else by chance


def combinations_and_gaps(search: RuleSearch) -> list[Combination | Absent]:
    """The best supported first."""
    columns = search.schema.columns
    coded = [pd.factorize(search.rows[column.name], sort=True) for column in columns]
    codes = np.array([code for code, _ in coded], dtype=np.int32)
    shares = [np.bincount(line + 1, minlength=1) / len(line) for line in codes]
    found: list[tuple[bool, float, Combination | Absent]] = []
    for given, column in enumerate(columns):
        labels = coded[given][1]
        most = _MOST_LABELS if column.is_categorical else _MOST_CODES * (column.type == "integer")
        if not 2 <= len(labels) <= most:
            continue
        keys, facts = _facts(search, codes, shares, given)
        for other, known in facts.items():
            name = columns[other].name
            if gaps := _telling([fact for fact in known if fact.value == _GAP], search):
                absent_for = tuple(_text(labels[fact.key]) for fact in gaps)
                rule = Absent(column=name, given=column.name, values=absent_for)
                found.append((True, sum(fact.surprise for fact in gaps), rule))
            whole = len(known) == keys and len({fact.value for fact in known} - {_GAP}) > 1
            fixed = [fact for fact in known if fact.value != _GAP]
            fixed = fixed if whole else _telling(fixed, search)
            surprise = sum(fact.surprise for fact in fixed)
            if surprise >= search.needed and not columns[other].is_temporal:
                values = {_text(labels[f.key]): _text(coded[other][1][f.value]) for f in fixed}
                found.append(
                    (whole, surprise, Combination(column=name, given=column.name, values=values))
                )
    found.sort(key=lambda entry: (not entry[0], -round(entry[1], 6)))
    return _without_repeats([(whole, rule) for whole, _, rule in found])


def _telling(facts: list[_Fact], search: RuleSearch) -> list[_Fact]:
    """Singled out from many, a key has to stand on its own evidence, a small one on twice that."""
    strong = [
        fact
        for fact in facts
        if fact.contrast >= _LEAST_CONTRAST
        and fact.surprise >= search.needed * (1 if fact.share >= _LARGE_GROUP else 2)
    ]
    return strong if sum(fact.share for fact in strong) >= _LEAST_ROWS else []


def _facts(
    search: RuleSearch, codes: np.ndarray, shares: list[np.ndarray], given: int
) -> tuple[int, dict[int, list[_Fact]]]:
    """How many of the column's labels are common, and for each other column what they fix."""
    keys, facts = 0, defaultdict(list)
    for key, rows in pd.Series(codes[given]).groupby(codes[given]).indices.items():
        if key == _GAP or len(pd.unique(search.patients[rows])) < SMALLEST_CELL:
            continue
        keys += 1
        for other, value in _constants(codes, rows):
            held = rows if value == _GAP else rows[codes[other, rows] == value]
            patients = len(pd.unique(search.patients[held]))
            gaps = shares[other][0]
            otherwise = 1 - gaps if value == _GAP else 1 - shares[other][value + 1] / (1 - gaps)
            if other != given and patients >= SMALLEST_CELL:
                share = len(rows) / codes.shape[1]
                facts[other].append(_Fact(int(key), value, share, otherwise, patients * otherwise))
    return keys, facts


def _constants(codes: np.ndarray, rows: np.ndarray) -> list[tuple[int, int]]:
    """The columns with at most one value in these rows. Most drop out after a few rows."""
    alive = np.arange(len(codes))
    for size in (24, 400, len(rows)):
        block = codes[np.ix_(alive, rows[:size])]
        top = block.max(axis=1, initial=_GAP)
        same = ((block == top[:, None]) | (block == _GAP)).all(axis=1)
        alive, top = alive[same], top[same]
    return list(zip(alive.tolist(), top.tolist(), strict=True))


def _without_repeats(found: list[tuple[bool, Combination | Absent]]) -> list[Combination | Absent]:
    """One rule for a pair of columns, and none for a column that another already settles."""
    kept, pairs, settled = [], set(), set()
    for whole, rule in found:
        pair = (rule.kind, frozenset(rule.names))
        if pair not in pairs and (rule.kind, rule.column) not in settled:
            kept.append(rule)
            pairs.add(pair)
            if whole:
                settled.add((rule.kind, rule.column))
    return kept


def _text(value: object) -> str:
    return value if isinstance(value, str) else str(value).removesuffix(".0")
