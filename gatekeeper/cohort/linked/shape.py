"""Completing each table's layout from the request and, where that is silent, from the data."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pandas as pd

from gatekeeper.cohort.cohort import OWNER, Cohort, Layout
from gatekeeper.cohort.linked.hierarchies import code_parents
from gatekeeper.cohort.linked.rule_problems import qualified, rule_faults
from gatekeeper.cohort.linked.rule_search import applies, sampled, time_bounds
from gatekeeper.cohort.linked.scope import Scope
from gatekeeper.cohort.linked.tables import naming
from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.history_rules import Bound, HistoryRule
from gatekeeper.core.request import MAIN_TABLE, Request
from gatekeeper.core.schema import RELEASED_ROLES

_SLIPS = 0.02  # of the patients: typing errors in a column that is constant all the same
_STRAYS = 0.005  # of the rows: unlike the owner's, in a column that repeats it all the same
_FEWEST = 5
_NARROW = 3  # columns that vary


def shaped(cohort: Cohort, requests: Mapping[str, Request]) -> Cohort:
    """Add the constants, the kinds of row, the codes' parents and the history rules."""
    for step in (_with_columns, _with_rules):
        for place, table in enumerate(cohort.tables):
            with naming(table.file):
                table = step(cohort, table, requests)
            tables = (*cohort.tables[:place], table, *cohort.tables[place + 1 :])
            cohort = Cohort(tables, cohort.rows)
    try:
        TopologicalSorter({table.name: table.needs for table in cohort.tables}).prepare()
    except CycleError:
        raise InputError(
            "Two tables bound each other's times, so neither can be drawn first.",
            "Remove one of the `bound` rules. A table is bounded by none that belongs to it.",
        ) from None
    return cohort


def _with_columns(cohort: Cohort, table: Layout, requests: Mapping[str, Request]) -> Layout:
    rows, said = cohort.rows[table.name], requests[table.file]
    others = [name for name in table.table_schema.names if name != table.time]
    if not any(len(cohort.rows[t.name]) for t in cohort.tables if t.file == table.file):
        raise InputError("None of its rows belongs to a patient.", "Check its `link`.")
    if not table.repeats:
        return table.model_copy(update={"constant": tuple(others), "inherited": tuple(others)})
    InputError.raise_if_any(
        Problem(
            cause=f"`constant` names `{name}`, which is the time or is not released.",
            fix="Take it off the list.",
        )
        for name in said.constant or ()
        if name not in others and not _is_withheld(name, said)
    )
    constant = said.constant
    # What is constant within a stay is not so for the patient whose rows have no stay.
    if constant is None or table.name != table.file:
        constant = tuple(name for name in others if _is_constant(rows[name], rows[OWNER]))
    inherited = constant if table.name == MAIN_TABLE else _inherited(Scope(cohort, table), others)
    constant = tuple(name for name in others if name in (*constant, *inherited))
    table = table.model_copy(update={"constant": constant, "inherited": inherited})
    labels = [name for name in table.varying if table.table_schema.column(name).is_categorical]
    child = requests[MAIN_TABLE].tables.get(table.file)
    hierarchies = child.hierarchies if child else {}
    InputError.raise_if_any(
        Problem(
            cause=f"`kind_column` or `hierarchies` names `{name}`, which holds no released labels.",
            fix="Name a column of the type category.",
        )
        for name in filter(None, [said.kind_column, *hierarchies])
        if not _is_withheld(name, said)
        if name not in others or not table.table_schema.column(name).is_categorical
    )
    kind = said.kind_column if said.kind_column in labels else _kind(table, rows, labels)
    parents = {n: code_parents(rows[n], way) for n, way in hierarchies.items() if n in others}
    return table.model_copy(update={"kind": kind, "code_parents": parents}).saying_what([kind])


def _with_rules(cohort: Cohort, table: Layout, requests: Mapping[str, Request]) -> Layout:
    """`after` and `until` are short for bounds on the time. Each bound is kept with one side."""
    said, scope = requests[table.file], Scope(cohort, table)
    if table.name != table.file:
        whole = cohort.table(table.file)
        rules = [rule for rule in whole.history_rules if applies(rule, table, cohort)]
        return table.model_copy(update={"history_rules": tuple(rules)})
    stated: list[tuple[str, HistoryRule]] = [
        (f"History rule {number} ({rule.kind})", rule)
        for number, rule in enumerate(said.history_rules, 1)
    ]
    rules = []
    for side, names in (("after", said.after), ("until", said.until)):
        if names is None and table.time and table.repeats:
            sample = sampled(cohort)
            rules += time_bounds(sample, table, side)
        for name in names or ():
            rule = Bound.model_validate({"column": table.time or "time", side: name})
            stated.append((f"`{side}: {name}`", rule))
    problems = []
    for title, whole_rule in stated:
        if not any(_names_withheld(whole_rule, scope, requests)):
            for each in _one_sided(qualified(whole_rule, scope)):
                rules.append(each)
                problems += [
                    Problem(cause=f"{title} {fault}.", fix="Correct it or remove it.")
                    for fault in rule_faults(each, scope)
                ]
    InputError.raise_if_any(problems)
    return table.model_copy(update={"history_rules": tuple(dict.fromkeys(rules))})


def _one_sided(rule: HistoryRule) -> list[HistoryRule]:
    if isinstance(rule, Bound) and rule.after and rule.until:
        return [rule.model_copy(update={side: None}) for side in ("until", "after")]
    return [rule]


def _is_withheld(name: str, request: Request) -> bool:
    return name in request.columns and request.columns[name].role not in RELEASED_ROLES


def _names_withheld(
    rule: HistoryRule, scope: Scope, requests: Mapping[str, Request]
) -> Iterator[bool]:
    """A rule goes with a column that is withheld, as a clinical rule does."""
    yield from (_is_withheld(name, requests[scope.table.file]) for name in rule.names)
    for reference in qualified(rule, scope).references:
        table, _, name = reference.partition(".")
        if table in requests:
            yield _is_withheld(name, requests[table])
        else:
            yield from (_is_withheld(reference, requests[t.file]) for t in scope.ancestors)


def _is_constant(values: pd.Series, owners: pd.Series) -> bool:
    """Whether it hardly ever changes, and not merely because one value is all but universal."""
    codes = pd.factorize(values.to_numpy())[0]
    shuffled = np.random.default_rng(0).permutation(codes)
    several = int((owners.value_counts() > 1).sum())
    for missing_counts in (True, False):
        (changed, compared), (by_chance, _) = (
            _changes(c if missing_counts else np.where(c < 0, np.nan, c), owners)
            for c in (codes, shuffled)
        )
        enough = compared >= max(_FEWEST, several / 2)
        if enough and changed <= min(_SLIPS * compared, by_chance / 20):
            return True
    return False


def _changes(codes: np.ndarray, owners: pd.Series) -> tuple[int, int]:
    """How many owners have two different values, and how many have two values at all."""
    each = pd.Series(codes).groupby(owners).agg(["min", "max", "count"])
    return int((each["min"] < each["max"]).sum()), int((each["count"] > 1).sum())


def _inherited(scope: Scope, names: list[str]) -> tuple[str, ...]:
    """The columns that repeat an ancestor's of the same name."""

    def repeats(name: str) -> bool:
        if not (reference := scope.lasting.get(name)) or scope.rows.empty:
            return False
        own, theirs = scope.rows[name].to_numpy(), scope.inherited(reference).to_numpy()
        if own.dtype != theirs.dtype:
            return False
        theirs = theirs[scope.owners]
        same = np.isclose(own, theirs) if own.dtype.kind == "f" else own == theirs
        return bool((same | (pd.isna(own) & pd.isna(theirs))).mean() >= 1 - _STRAYS)

    return tuple(filter(repeats, names))


def _kind(table: Layout, rows: pd.DataFrame, labels: list[str]) -> str | None:
    """In a list of tests or diagnoses, the most telling label. A table of visits has none."""
    crowded = not table.time or rows.duplicated([OWNER, table.time]).mean() > 0.2
    if table.name == MAIN_TABLE and not (table.time and crowded):
        return None
    if not labels or not (crowded or len(table.varying) <= _NARROW):
        return None

    def entropy(name: str) -> float:
        """A drug's name may often be missing, and still says more than its dose."""
        is_usual = rows[name].notna().mean() > 0.5
        shares = rows[name].value_counts(normalize=True, dropna=is_usual)
        return float(-(shares * np.log(shares)).sum())

    return max(labels, key=entropy)
