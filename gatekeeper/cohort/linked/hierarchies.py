"""Codes that have parents, so that a rare one is released as a broader one instead of as none."""

import re

import pandas as pd

from gatekeeper.cohort.clean import POOLED
from gatekeeper.core.errors import InputError
from gatekeeper.core.request import ColumnSpec, Hierarchy
from gatekeeper.formats.parse import parse_sheet
from gatekeeper.formats.reading.sources import read_sheet

_SHORTEST_PREFIX = 3  # a category of the ICD, or a subgroup of the ATC
_CLASSIFIED = r"[A-Z]\d\d\.?[0-9A-Z]{0,4}|\d{3}\.\d\d?"
_DEEPEST = 50  # which also ends a circle


def code_parents(codes: pd.Series, hierarchy: Hierarchy) -> dict[str, str]:
    """The parent of each of these codes, and of each of their ancestors."""
    listed = _listed(hierarchy) if hierarchy.path or hierarchy.database else {}

    def parent_of(code: str) -> str | None:
        if hierarchy.separator:
            return code.rpartition(hierarchy.separator)[0].strip()
        if hierarchy.prefix and len(code) > _SHORTEST_PREFIX:
            return code[:-1].rstrip(".- ")
        return listed.get(code)

    parents, waiting = {}, list(codes.dropna().unique())
    while waiting:
        if (code := waiting.pop()) not in parents and (parent := parent_of(code)):
            parents[code] = parent
            waiting.append(parent)
    return parents


def propose_hierarchy(codes: pd.Series) -> Hierarchy | None:
    """For many codes that are paths, or that look like those of the ICD or the ATC."""
    distinct = pd.Series(codes.dropna().unique(), dtype=object)
    if len(distinct) < 20:
        return None
    for separator in "|>":
        if distinct.str.contains(re.escape(separator)).mean() > 0.9:
            return Hierarchy(separator=separator)
    return Hierarchy(prefix=True) if distinct.str.fullmatch(_CLASSIFIED).mean() > 0.9 else None


def broader_codes(
    codes: pd.Series, patients: pd.Series, parents: dict[str, str], cell: int
) -> dict[str, str]:
    """For each rare code, its nearest ancestor that `cell` patients fall under.

    An ancestor that is itself the code of a few patients is passed over, as it would point at them.
    """
    pairs = pd.DataFrame({"code": codes, "patient": patients}).dropna().drop_duplicates()
    holders = pairs["code"].value_counts()
    rare = set(holders.index[holders < cell])

    def depth(code: str) -> int:
        steps = 0
        while code in parents and steps < _DEEPEST:
            code, steps = parents[code], steps + 1
        return steps

    moving = pairs[pairs["code"].isin(rare)].assign(shown=lambda rows: rows["code"])
    depths = {code: depth(code) for code in {*rare, *parents.values()}}
    for level in range(max(depths.values(), default=0), -1, -1):
        here = moving[moving["shown"].map(depths) == level]
        sizes = here.groupby("shown")["patient"].nunique()
        few = {c for c, size in sizes.items() if c in rare or size + holders.get(c, 0) < cell}
        rows = here.index[here["shown"].isin(few)]
        moving.loc[rows, "shown"] = [parents.get(c, POOLED) for c in here["shown"][rows]]
    shown = moving["shown"].where(~moving["shown"].isin(rare), POOLED)
    return dict(zip(moving["code"], shown, strict=True))


def _listed(hierarchy: Hierarchy) -> dict[str, str]:
    """A table's first two columns are a code and its parent. A code's first row counts."""
    sheet = read_sheet(hierarchy)
    specs = dict.fromkeys(sheet.names, ColumnSpec(type="text"))
    parsed, problems = parse_sheet(sheet, hierarchy, specs)
    InputError.raise_if_any(problems)
    if parsed.rows.shape[1] < 2:
        raise InputError(
            "A table in `hierarchies` has only one column.", "Give it two: a code, and its parent."
        )
    pairs = parsed.rows.iloc[::-1, :2].dropna()
    return {code: parent for code, parent in pairs.to_numpy() if code != parent}
