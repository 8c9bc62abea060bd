"""An analysis's columns as the numbers of a regression, coded alike for real and synthetic rows.

A row with a gap in any of the columns is left out. A category is compared with a reference level.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import DAY, POOLED, as_numbers
from gatekeeper.core.analysis import Analysis
from gatekeeper.core.errors import InputError
from gatekeeper.core.schema import Column, Schema
from gatekeeper.formats.reading.labels import TRUTH

MOST_CODES = 10  # an exposure of up to so many whole numbers may be a set of codes
MOST_TERMS = 200
# k coefficients that a file repeats from n patients tell members from others with an AUC of about
# Φ(√(k / 2n)). So beyond a column's few commonest levels, a level has to have many patients.
FEW_LEVELS, MANY_PATIENTS = 12, 100
_MEANS_EVENT = (
    TRUTH
    | dict.fromkeys(("dead", "died", "death", "deceased", "expired", "event", "verstorben"), 1.0)
    | dict.fromkeys(("alive", "survived", "censored", "lebend", "zensiert"), 0.0)
)


class Unfittable(InputError):
    """The analysis has no answer on these rows. The message holds no patient value."""

    def __init__(self, analysis: Analysis, why: str, fix: str) -> None:
        super().__init__(f"The analysis `{analysis}` cannot be fitted: {why}.", fix)


@dataclass(frozen=True)
class Term:
    column: str
    level: str | None = None  # None for a number. POOLED is every level without a name.
    reference: str | None = None
    centre: float = 0
    unit: float = 1  # a number is fitted in real standard deviations
    whole_cells: bool = True  # enough patients stand behind it for its effect to be told


@dataclass(frozen=True, eq=False)
class Cases:
    """The complete rows of a table."""

    positions: np.ndarray
    terms: np.ndarray  # row × term
    outcome: np.ndarray  # the number, or 1 for an event
    time: np.ndarray  # zero outside a Cox regression

    def only(self, kept: np.ndarray) -> "Cases":
        return Cases(self.positions[kept], self.terms[kept], self.outcome[kept], self.time[kept])


@dataclass(frozen=True)
class Design:
    analysis: Analysis
    terms: tuple[Term, ...]
    event: str | None  # the label that counts as the event; None for a numeric outcome

    def cases(self, rows: pd.DataFrame) -> Cases:
        analysis = self.analysis
        positions = np.flatnonzero(rows[list(analysis.columns)].notna().all(axis=1))
        rows = rows[list(analysis.columns)].iloc[positions]
        labels = {t.column: _labels(rows[t.column]) for t in self.terms if t.level is not None}
        terms = np.empty((len(rows), len(self.terms)))
        for index, term in enumerate(self.terms):
            if term.level is None:
                terms[:, index] = (_numbers(rows[term.column]) - term.centre) / term.unit
            elif term.level == POOLED:
                named = {t.level for t in self.terms if t.column == term.column} - {POOLED}
                terms[:, index] = ~labels[term.column].isin([term.reference, *named])
            else:
                terms[:, index] = labels[term.column] == term.level
        last = rows[analysis.outcomes[-1]]
        outcome = _numbers(last) if self.event is None else _labels(last) == self.event
        time = _numbers(rows[analysis.time]) if analysis.time else np.zeros(len(rows))
        cases = Cases(positions, terms, np.asarray(outcome, float), time)
        return cases.only(np.isfinite(cases.outcome + time + terms.sum(axis=1)))

    def unadjusted(self) -> "Design":
        """The exposure alone, on the same complete rows."""
        exposure = self.analysis.exposure
        return replace(self, terms=tuple(t for t in self.terms if t.column == exposure))


def designs_of(
    analysis: Analysis, schema: Schema, rows: pd.DataFrame, patients: np.ndarray, cell: int
) -> list[Design]:
    """How the real rows code the analysis. Raises Unfittable.

    An exposure of a few whole numbers may be a dose or a set of codes, so it is coded both ways.
    """
    complete = rows[list(analysis.columns)].notna().all(axis=1).to_numpy()
    coder = _Coder(analysis, rows.loc[complete, list(analysis.columns)], patients[complete], cell)
    adjustments = [term for name in analysis.adjust for term in coder.terms(schema.column(name))]
    exposure = schema.column(analysis.exposure)
    codings = [coder.terms(exposure)]
    if codings[0][0].level is None and _may_be_codes(coder.rows[exposure.name]):
        codings.insert(0, coder.levels(exposure.name))
    elif codings[0][0].level is None and analysis.reference is not None:
        raise Unfittable(analysis, f"`{exposure.name}` has no levels", "Remove `reference`.")
    codings = [terms for terms in codings if any(term.whole_cells for term in terms)]
    if not codings:
        each = "" if analysis.kind == "linear" else ", counting those with the event apart"
        raise Unfittable(
            analysis,
            f"`{exposure.name}` does not form two groups of at least {cell} patients{each}",
            "Join small groups, choose another exposure, or add patients.",
        )
    if (count := len(codings[0]) + len(adjustments)) > min(MOST_TERMS, coder.informative / 2):
        raise Unfittable(
            analysis,
            f"it has {count:,} terms, too many for these patients",
            f"Adjust for fewer columns or `coarsen` a category. The most is {MOST_TERMS} terms, "
            "and one for every two events or patients.",
        )
    return [Design(analysis, (*terms, *adjustments), coder.event) for terms in codings]


class _Coder:
    def __init__(
        self, analysis: Analysis, rows: pd.DataFrame, patients: np.ndarray, cell: int
    ) -> None:
        self.analysis, self.rows, self.patients, self.cell = analysis, rows, patients, cell
        everyone = np.full(len(rows), True)
        if self._count(everyone) < 2 * cell:
            raise Unfittable(
                analysis,
                f"fewer than {2 * cell} patients have a value in all its columns",
                "Leave out the adjustment with the most gaps.",
            )
        if analysis.time and not (_amounts(rows[analysis.time]) >= 0).all():
            raise Unfittable(
                analysis,
                f"`{analysis.time}` is not a length of time in every row",
                "Name a column of numbers that are not negative, such as days of follow-up.",
            )
        self.event = self._event(rows[analysis.outcomes[-1]])
        # The groups of patients that each have to fill a cell.
        self.sides = [everyone]
        if self.event is not None:
            happened = (_labels(rows[analysis.outcomes[-1]]) == self.event).to_numpy()
            self.sides = [happened] if analysis.time else [happened, ~happened]
        self.informative = min(map(self._count, self.sides))
        if self.informative < cell:
            raise Unfittable(
                analysis,
                f"fewer than {cell} patients have the event, or lack it",
                "Check `event_value`, choose a commoner outcome, or add patients.",
            )

    def terms(self, column: Column) -> list[Term]:
        values = self.rows[column.name]
        if values.nunique() < 2:
            raise Unfittable(
                self.analysis,
                f"`{column.name}` has one value only among the rows without a gap",
                "Leave it out of the analysis.",
            )
        if column.is_categorical or (values.nunique() == 2 and _are_flags(values)):
            return self.levels(column.name)
        numbers = _numbers(values)
        usual = numbers == np.quantile(numbers, 0.5, method="lower")
        whole = self._count(~usual) >= self.cell
        return [Term(column.name, None, None, numbers.mean(), numbers.std(), whole)]

    def levels(self, name: str) -> list[Term]:
        labels = _labels(self.rows[name])
        holders = pd.Series(self.patients).groupby(labels.to_numpy()).nunique()
        common = [label for label in holders.index[holders >= self.cell] if label != POOLED]
        if len(common) > MOST_TERMS:
            return [Term(name, label) for label in common]  # refused for their number
        common = _in_order(common)
        whole = [label for label in common if self._fills_cells((labels == label).to_numpy())]
        by_size = sorted(whole, key=lambda label: -holders[label])
        large = {*by_size[:FEW_LEVELS], *(n for n in whole if holders[n] >= MANY_PATIENTS)}
        reference = next(iter([label for label in whole if label in large] or common), None)
        if name == self.analysis.exposure and self.analysis.reference is not None:
            reference = _spelled(self.analysis.reference, whole)
            if reference is None:
                raise Unfittable(
                    self.analysis,
                    f"too few patients have the `reference` level of `{name}`",
                    "Check its spelling, or name a larger group.",
                )
        others = [label for label in common if label != reference]
        others += [POOLED] if len(common) < len(holders) else []
        return [Term(name, label, reference, whole_cells=label in large) for label in others]

    def _event(self, values: pd.Series) -> str | None:
        analysis, name = self.analysis, values.name
        if analysis.kind == "linear" and np.isfinite(amounts := _amounts(values)).all():
            if not np.ptp(amounts):
                raise Unfittable(analysis, f"`{name}` never varies", "Choose another outcome.")
            return None
        labels = _in_order(list(_labels(values).unique()))
        if analysis.event_value is not None:
            return _spelled(analysis.event_value, labels) or analysis.event_value
        if analysis.kind == "linear" and len(labels) != 2:
            raise Unfittable(analysis, f"`{name}` is not a number", "Choose another outcome.")
        # Which of two words is the event only sets a logistic effect's sign, which the report
        # explains. A Cox regression with the wrong one would be another analysis.
        is_plain = all(_rank(label) is not None for label in labels) or analysis.kind != "cox"
        if len(labels) > 2 or not is_plain or (len(labels) == 1 and not _rank(labels[0])):
            raise Unfittable(
                analysis,
                f"`{name}` does not plainly say yes or no (distinct values: {len(labels):,})",
                "Name the value that marks the event, as `event_value: VALUE` in the request or "
                f"`{name}=VALUE` in --analysis.",
            )
        return labels[-1]

    def _fills_cells(self, inside: np.ndarray) -> bool:
        return all(self._count(inside & side) >= self.cell for side in self.sides)

    def _count(self, rows: np.ndarray) -> int:
        return len(pd.unique(self.patients[rows]))


def _labels(values: pd.Series) -> pd.Series:
    """Values without gaps as text, so that a code reads alike whatever its column's type."""
    if values.dtype == object:
        return values
    codes, distinct = pd.factorize(values)
    spelled = [f"{value:.15g}" if values.dtype == float else str(value) for value in distinct]
    return pd.Series(np.array(spelled, dtype=object)[codes], values.index)


def _numbers(values: pd.Series) -> np.ndarray:
    """A date in years, and NaN for a label that is no number."""
    if values.dtype == object:
        return pd.to_numeric(values, errors="coerce").to_numpy(float)
    return as_numbers(values) / (365.25 * DAY if values.dtype.kind == "M" else 1)


def _amounts(values: pd.Series) -> np.ndarray:
    return np.full(len(values), np.nan) if values.dtype.kind == "M" else _numbers(values)


def _are_flags(values: pd.Series) -> bool:
    return values.dtype == float and values.max() - values.min() == 1


def _may_be_codes(values: pd.Series) -> bool:
    return values.dtype == float and values.nunique() <= MOST_CODES and not (values % 1).any()


def _rank(label: str) -> float | None:
    try:
        return float(label)
    except ValueError:
        return _MEANS_EVENT.get(label.casefold())


def _in_order(labels: list[str]) -> list[str]:
    """Numbers by size, no before yes, and other words by the alphabet."""
    if any(_rank(label) is None for label in labels):
        return sorted(labels)
    return sorted(labels, key=lambda label: (_rank(label), label))


def _spelled(written: str, labels: list[str]) -> str | None:
    """YAML forgets how `True` was spelled."""
    alike = [label for label in labels if label.casefold() == written.casefold()]
    return written if written in labels else next(iter(alike), None)
