"""From a declared analysis and the real rows to what is estimated, and what of it may be shown."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError

from gatekeeper.analyses.design import Design, Levels
from gatekeeper.analyses.isolation import isolates
from gatekeeper.analyses.kinds import KINDS
from gatekeeper.analyses.protocol import Cases, Estimand, Estimator
from gatekeeper.analyses.values import as_spelled, in_order, labels, numbers, rank
from gatekeeper.cohort.clean import POOLED
from gatekeeper.cohort.cohort import PATIENT
from gatekeeper.core.analysis import Analysis
from gatekeeper.core.errors import InputError
from gatekeeper.core.formula import BASES, MOST_TERMS, Node, Term, name_of

MOST_CODES = 10  # an exposure of up to so many whole numbers may be a dose or a set of codes
# k coefficients that a file repeats from n patients tell members from others with an AUC of about
# Φ(√(k / 2n)). So beyond a column's few commonest levels, a level has to have many patients.
FEW_LEVELS, MANY_PATIENTS = 12, 100
_LARGEST = 1e50  # so that squares of products stay finite


class Unfittable(InputError):
    """The analysis has no answer on these rows. The message holds no patient value."""

    def __init__(self, analysis: Analysis, why: str, fix: str) -> None:
        super().__init__(f"The analysis `{analysis}` cannot be fitted: {why}.", fix)


@dataclass(frozen=True, eq=False)
class Plan:
    analysis: Analysis
    design: Design
    estimands: tuple[Estimand, ...]
    estimator: Estimator


def check_form(analysis: Analysis) -> None:
    """Raise Unfittable unless the analysis has the parts that its kind takes."""
    model, name = analysis.model, analysis.kind
    if (kind := KINDS.get(name)) is None:
        raise Unfittable(analysis, f"`{name}` is no kind", f"Choose from {', '.join(KINDS)}.")
    timed = kind.outcome == "time to event"
    if len(model.outcomes) != 1 + timed or not (model.terms or kind.curve):
        takes, left = ("`time` and `event`", "TIME, EVENT") if timed else ("one outcome", "OUTCOME")
        raise Unfittable(
            analysis,
            f"a {name} analysis takes {takes}, and an exposure",
            f"Write it as `{name}: {left} ~ EXPOSURE + ADJUSTMENT`.",
        )
    stray = model.event_value and "event" not in kind.outcome
    parts = {"offset": model.offsets, "strata": model.strata, "event_value": stray}
    for part in (part for part in parts if parts[part] and part not in kind.takes):
        raise Unfittable(analysis, f"a {name} analysis takes no `{part}`", "Remove it.")


def plans(analysis: Analysis, rows: pd.DataFrame, cell: int) -> list[Plan]:
    """Plan the analysis, and then its first term alone. Raises Unfittable.

    The first term alone shows whether the confounding was kept. An exposure of a few whole numbers
    is planned both as levels and as a number.
    """
    check_form(analysis)
    planner, model = _Planner(analysis, rows, cell), analysis.model
    if KINDS[analysis.kind].curve:
        return [planner.curves()]
    first = model.terms[0]
    levels = {node: planner.levels(node) for node in model.factors if planner.has_levels(node)}
    codings = [levels]
    if len(first) == 1 and planner.may_be_codes(first[0]):
        as_number = {node: found for node, found in levels.items() if node != first[0]}
        coded = planner.levels(first[0])
        # Two levels are a number in all but name, unless an interaction sets their zero.
        both = len(coded.names) > 2 or any(len(term) > 1 for term in model.terms)
        codings = [levels | {first[0]: coded}, as_number][: 1 + both]
    elif analysis.reference is not None and first[0] not in levels:
        raise Unfittable(analysis, f"`{first[0]}` has no levels", "Remove `reference`.")
    found = [planner.regression(model.terms, coding) for coding in codings]
    name = name_of(first)
    found = [plan for plan in found if any(e.reportable and e.term == name for e in plan.estimands)]
    if not found:
        each = ", counting those with the event apart" if planner.event is not None else ""
        raise Unfittable(
            analysis,
            f"`{name}` does not form two groups of at least {cell} patients{each}",
            "Join small groups, choose another exposure, or add patients.",
        )
    found[1:] = [_asking(plan, name) for plan in found[1:]]
    if len(model.terms) > 1:
        found.append(_asking(planner.regression((first,), found[0].design.levels), None))
    return found if analysis.formula else [_asking(plan, name) for plan in found]


def _asking(plan: Plan, term: str | None) -> Plan:
    estimands = (replace(e, asked=e.asked and e.term == term) for e in plan.estimands)
    return replace(plan, estimands=tuple(estimands))


def _basis_size(node: Node) -> int:
    """Return at least how many columns a spline or polynomial has."""
    options: dict[str, Any] = dict(node.options)
    return int(max(options.get("df", 1), options.get("degree", 1), len(options.get("knots", ()))))


class _Planner:
    def __init__(self, analysis: Analysis, rows: pd.DataFrame, cell: int) -> None:
        self.analysis, self.kind, self.cell = analysis, KINDS[analysis.kind], cell
        self.model = model = analysis.model
        self.rows = rows[[*model.columns, PATIENT]].dropna()
        self.patients = self.rows[PATIENT].to_numpy()
        self.large: dict[Node, set[str]] = {}  # the levels that may be shown
        everyone = np.full(len(self.rows), True)
        if self._count(everyone) < 2 * cell:
            raise self._error(
                f"fewer than {2 * cell} patients have a value in all its columns",
                "Leave out the adjustment with the most missing values.",
            )
        for node in (*model.outcomes, *model.factors, *model.offsets, *model.strata):
            self._check_values(node)
            self._check_parts(node)
        if len(model.outcomes) > 1 and not (self._amounts(model.outcomes[0]) >= 0).all():
            raise self._error(
                f"`{model.outcomes[0]}` is not a length of time in every row",
                "Name a column of numbers that are not negative, such as days of follow-up.",
            )
        self.event = self._event(model.outcomes[-1])
        self.sides = [everyone]  # the groups of patients that each have to fill a cell
        if self.event is not None:
            happened = labels(model.outcomes[-1], self.rows) == self.event
            self.sides = [happened] if len(model.outcomes) > 1 else [happened, ~happened]
        elif self.kind.outcome == "count":
            self.sides = [numbers(model.outcomes[-1], self.rows) > 0]
        self.informative = min(map(self._count, self.sides))
        if self.informative < cell:
            raise self._error(
                f"fewer than {cell} patients have the event, or lack it",
                "Check `event_value`, choose a commoner outcome, or add patients.",
            )

    def has_levels(self, node: Node) -> bool:
        if node.op == "C" or (node.op == "column" and self.rows[node.text].dtype == object):
            return True
        return node.op in ("column", "I") and set(np.unique(self._amounts(node))) == {0, 1}

    def may_be_codes(self, node: Node) -> bool:
        values = np.unique(self._amounts(node))
        codes = node.op == "column" and len(values) <= MOST_CODES and not (values % 1).any()
        return codes and set(values) != {0, 1}

    def levels(self, node: Node) -> Levels:
        found = labels(node, self.rows)
        holders = pd.Series(self.patients).groupby(found).nunique()
        common = in_order([n for n in holders.index[holders >= self.cell] if n != POOLED])
        if len(common) > MOST_TERMS and node not in self.model.strata:
            raise self._too_many(len(common))
        whole = [name for name in common if self._fills_cells(found == name)]
        by_size = sorted(whole, key=lambda name: -holders[name])
        large = {*by_size[:FEW_LEVELS], *(n for n in whole if holders[n] >= MANY_PATIENTS)}
        self.large[node] = large
        reference = next(iter([name for name in whole if name in large] or common), None)
        asked = self.analysis.reference if self.model.factors[:1] == (node,) else None
        asked = dict(node.options).get("reference", asked)  # type: ignore[assignment]
        if asked is not None and (reference := as_spelled(asked, whole)) is None:
            raise self._error(
                f"too few patients have the `reference` level of `{node}`",
                "Check its spelling, or name a larger group.",
            )
        names = sorted(common, key=lambda name: name != reference)
        return Levels(tuple(names), len(common) < len(holders))

    def regression(self, terms: tuple[Term, ...], levels: dict[Node, Levels]) -> Plan:
        assert self.kind.regression
        levels = levels | {node: self.levels(node) for node in self.model.strata}
        sizes = {node: len(found.names) + found.pooled - 1 for node, found in levels.items()}
        sizes |= {node: _basis_size(node) for node in self.model.factors if node.op in BASES}
        self._check_size(sum(prod(sizes.get(node, 1) for node in term) for term in terms))
        design = Design(replace(self.model, terms=terms), self.model.columns, self.event, levels)
        try:
            design = design.coded_on(self.rows)
            cases = design.cases(self.rows)
        except (FormulaicError, ValueError):  # its message could quote a patient's value
            bases = ", ".join(f"`{n}`" for n in self.model.factors if n.op != "column")
            raise self._error(
                f"the options of {bases} do not suit these rows",
                "Give a spline either `df`, of at least 3, or `knots` within the column's range.",
            ) from None
        self._check_size(cases.terms.shape[1])
        coefficients = design.coefficients()
        estimands = tuple(self._estimand(term, parts, levels) for term, parts in coefficients)
        owners = [term for term, _ in coefficients]
        estimands = self._without_thin_tails(cases, owners, estimands)
        self._check_isolation(cases, owners, estimands)
        return Plan(self.analysis, design, estimands, self.kind.regression)

    def curves(self) -> Plan:
        """Plan a curve for each combination of the factors' levels."""
        assert self.kind.curve
        factors = self.model.factors
        levels = {node: self.levels(node) for node in factors}
        self._check_size(prod(len(found.names) + 1 for found in levels.values()))
        groups = [" : ".join(n) for n in product(*((*v.names, POOLED) for v in levels.values()))]
        grouped = replace(self.model, terms=(), strata=factors)
        design = Design(grouped, self.model.columns, self.event, levels).coded_on(self.rows)
        estimands, estimator = self.kind.curve(design.cases(self.rows), groups, self.cell)
        term = name_of(factors)
        named = (replace(e, term=term, reportable=POOLED not in (e.level or "")) for e in estimands)
        return Plan(self.analysis, design, tuple(named), estimator)

    def _estimand(self, term: Term, parts: dict[Node, int], levels: dict[Node, Levels]) -> Estimand:
        names, inside, reportable = [], np.full(len(self.rows), True), True
        for node in term:
            if node in levels:
                names.append((*levels[node].names, POOLED)[parts[node]])
                inside &= levels[node].codes(node, self.rows) == parts[node]
                reportable &= names[-1] in self.large[node]
            else:
                names += [f"[{parts[node]}]"] if node in parts else []
                values = numbers(node, self.rows)
                usual = np.quantile(values, 0.5, method="lower")
                reportable &= self._count(values != usual) >= self.cell
        compared = len(term) == 1 and term[0] in levels
        return Estimand(
            term=name_of(term),
            level=" : ".join(names) or None,
            reference=next(iter(levels[term[0]].names), None) if compared else None,
            reportable=bool(reportable and self._fills_cells(inside)),
        )

    def _without_thin_tails(
        self, cases: Cases, terms: list[Term], estimands: tuple[Estimand, ...]
    ) -> tuple[Estimand, ...]:
        """Withhold a spline's last coefficient if a skewed column leaves it to a few patients."""
        found = list(estimands)
        for term in dict.fromkeys(terms):
            own = np.array([other == term for other in terms])
            is_spline = len(term) == 1 and term[0].op in ("bs", "cr") and own.sum() > 1
            if is_spline and isolates(cases.terms, own, self.patients, self.cell):
                last = np.flatnonzero(own)[-1]
                found[last] = replace(found[last], reportable=False)
        return tuple(found)

    def _check_isolation(
        self, cases: Cases, terms: list[Term], estimands: tuple[Estimand, ...]
    ) -> None:
        """Refuse estimates that would be statements about a few patients.

        Plain columns may be skewed, but a difference must not be one patient's value.
        """

        def suspects() -> Iterator[tuple[str, np.ndarray, np.ndarray, int]]:
            built = [len(term) > 1 or term[0].op not in ("column", "C") for term in terms]
            shown = np.array(built) & [estimand.reportable for estimand in estimands]
            names = dict.fromkeys(e.term for e, flag in zip(estimands, shown, strict=True) if flag)
            for name in names:
                yield name, cases.terms, shown & [e.term == name for e in estimands], self.cell
            yield " + ".join(names), cases.terms, shown, self.cell
            if self.kind.outcome == "count":
                yield str(self.model.outcomes[0]), cases.outcome[:, None], np.array([True]), 2
            if not self.kind.ratio:
                values = (cases.outcome - cases.offset)[:, None]
                yield str(self.model.outcomes[0]), values, np.array([True]), 2
                printed = self.model.terms[: None if self.analysis.formula else 1]
                shown = np.isin([e.term for e in estimands], [name_of(term) for term in printed])
                shown &= [estimand.reportable for estimand in estimands]
                yield " + ".join(map(name_of, printed)), cases.terms, shown, 2

        for name, matrix, shown, cell in suspects():
            if shown.any() and isolates(matrix, shown, self.patients, cell):
                raise self._too_few(name)

    def _check_parts(self, node: Node) -> None:
        """Refuse any part that picks out a few patients. The model without it can be subtracted."""
        for part in node.walk():
            if part.arguments and part.op not in ("C", *BASES):
                values = numbers(part, self.rows)[:, None]
                varies = np.isfinite(values).all() and np.ptp(values) > 0
                if varies and isolates(values, np.array([True]), self.patients, self.cell):
                    raise self._too_few(str(part))

    def _check_values(self, node: Node) -> None:
        if len(pd.unique(labels(node, self.rows))) < 2 and node not in self.model.offsets:
            raise self._error(
                f"`{node}` has one value only among the rows without a missing value",
                "Leave it out of the analysis.",
            )
        inner = node.arguments[0] if node.op == "C" else node
        is_number = inner.op != "column" or node in self.model.offsets
        if is_number and not (np.abs(numbers(inner, self.rows)) < _LARGEST).all():
            raise self._error(
                f"`{node}` is not a number in every row",
                "Compute with numbers only, and take no logarithm of zero: use log1p().",
            )

    def _check_size(self, terms: int) -> None:
        if terms > min(MOST_TERMS, self.informative / 2):
            raise self._too_many(terms)

    def _event(self, node: Node) -> str | None:
        """Return the outcome's label that counts as the event, or None if it is a number."""
        outcome, amounts = self.kind.outcome, self._amounts(node)
        if outcome == "count" and (amounts < 0).any():
            raise self._error(f"`{node}` is not a count", "Choose another outcome.")
        if "event" not in outcome and np.isfinite(amounts).all():
            return None
        found = in_order(list(pd.unique(labels(node, self.rows))))
        if (written := self.model.event_value) is not None:
            return as_spelled(written, found) or written
        if "event" not in outcome and len(found) != 2:
            raise self._error(f"`{node}` is not a number", "Choose another outcome.")
        # Which of two words is the event only sets a logistic effect's sign, which the report
        # explains. With a time, the wrong one would be another analysis.
        is_plain = all(rank(label) is not None for label in found) or outcome != "time to event"
        if len(found) > 2 or not is_plain:
            raise self._error(
                f"`{node}` does not plainly say yes or no (distinct values: {len(found):,})",
                "Name the value that marks the event, as `event_value: VALUE` in the request or "
                f"`{node}=VALUE` in a formula.",
            )
        return found[-1]

    def _amounts(self, node: Node) -> np.ndarray:
        is_date = node.op == "column" and self.rows[node.text].dtype.kind == "M"
        return np.full(len(self.rows), np.nan) if is_date else numbers(node, self.rows)

    def _fills_cells(self, inside: np.ndarray) -> bool:
        return all(self._count(inside & side) >= self.cell for side in self.sides)

    def _count(self, rows: np.ndarray) -> int:
        return len(pd.unique(self.patients[rows]))

    def _too_few(self, name: str) -> Unfittable:
        return self._error(
            f"`{name}` rests on fewer than {self.cell} patients",
            "Remove the term, join small groups, or take the logarithm of a skewed column.",
        )

    def _too_many(self, terms: int) -> Unfittable:
        return self._error(
            f"it has {terms:,} terms, too many for these patients",
            f"Adjust for fewer columns or `coarsen` a category. The most is {MOST_TERMS} terms, "
            "and one for every two events or patients.",
        )

    def _error(self, why: str, fix: str) -> Unfittable:
        return Unfittable(self.analysis, why, fix)
