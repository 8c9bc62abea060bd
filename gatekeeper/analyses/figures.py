"""The real figures that a file's rows are chosen to meet, those that matter most first.

A figure is the mean of a product of features: one is a mean or a share, two an association and
three an interaction. Each exact figure tells a little about who was in the data, so a recipe says
how many are read. Which they are follows from the real patients alone, and an attacker may know it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations, islice, product

import numpy as np
import pandas as pd

from gatekeeper.analyses.features import Feature, features_of
from gatekeeper.analyses.fitting import RealFit, by_patient, cases_of, real_fits, rows_of
from gatekeeper.analyses.planning import Unfittable
from gatekeeper.analyses.protocol import Cases
from gatekeeper.cohort.cohort import Cohort
from gatekeeper.cohort.patient_weight import bounded
from gatekeeper.cohort.summaries import summarised, with_summaries
from gatekeeper.core.schema import Schema

MOST_MOVED = 0.5  # by one patient, in the figure's standard errors
_CLEAR = 4  # standard errors; among many pairs, chance alone often reaches 3
_MOST_RANKED = 20_000  # rows that decide the figures' order
_MOST_CROSSED = 30  # features among which interactions are looked for
_MOST_FEATURES = 400
_TIMES_OWN, _MOST_OWN = 6, 300  # figures beyond the real ones
_MISSING = 2  # a third side of a cross table, which no figure rests on

Product = tuple[int, ...]  # positions in a list of features


@dataclass(frozen=True, eq=False)
class Aims:
    """The declared analyses' real estimates, and `count` real figures."""

    real: Cohort
    cell: int
    count: int

    @cached_property
    def declared(self) -> list[RealFit]:
        """An analysis that cannot be fitted is left out. The gate then says why it refuses."""
        fits = []
        for analysis in dict.fromkeys(self.real.schema.analyses):
            try:
                fits += real_fits(self.real, self.cell, (analysis,))
            except Unfittable:
                continue
        return fits

    @property
    def estimates(self) -> int:
        """How many of the declared analyses' estimates are aimed at."""
        return sum(int(real.reported.sum()) for real in self.declared)

    @property
    def with_own(self) -> "Aims":
        """With the further figures that a file meets as its model has them."""
        return replace(self, count=self.count + min(_TIMES_OWN * self.count, _MOST_OWN))

    @cached_property
    def figures(self) -> "Figures":
        return Figures.first(self.count, self.real, self.cell)

    def by_patient(self, cohort: Cohort) -> np.ndarray:
        """Return patient × aim, whose means are about how far the cohort lies from each aim."""
        parts = [_influence(real, cohort) for real in self.declared]
        if self.count:
            patients, records = cohort.patient_count, cohort.record_patients
            summed = by_patient(self.figures.of(cohort), records, patients)
            parts.append(summed * (patients / len(records)))
        return np.hstack([np.empty((cohort.patient_count, 0), np.float32), *parts])


def aimed_at(members: Cohort, cell: int, count: int) -> Aims:
    return Aims(bounded(members, cell), cell, count)


@dataclass(frozen=True, eq=False)
class Figures:
    schema: Schema  # with the summaries of a patient's history
    features: list[Feature]
    products: list[Product]
    means: np.ndarray
    spreads: np.ndarray

    @classmethod
    def first(cls, count: int, real: Cohort, cell: int) -> "Figures":
        """Take the `count` that matter most, of those that whole cells of patients stand behind."""
        schema, patients = with_summaries(real, cell), real.record_patients
        rows = summarised(real, schema)
        features = features_of(schema, rows, patients, cell)
        values, guard = _Values(features, rows), _Guard(features, rows, patients, cell)
        measured = (
            (factors, figure.mean(dtype=float), figure.std(dtype=float))
            for factors in _distinct(_by_importance(features, rows, schema.outcomes))
            if guard.fills_cells(factors) and guard.is_steady(figure := values.product(factors))
        )
        kept = list(islice(measured, count))
        means, spreads = np.array([figure[1:] for figure in kept]).reshape(-1, 2).T
        return cls(schema, features, [figure[0] for figure in kept], means, spreads)

    def of(self, cohort: Cohort, more_columns: int = 0) -> np.ndarray:
        """Return record × figure, in real standard deviations from the real figure.

        The matrix can be large, so a caller may ask for further columns of zeros in it.
        """
        values = _Values(self.features, summarised(cohort, self.schema))
        matrix = np.zeros((len(self.products) + more_columns, len(values.rows)), np.float32)
        for row, factors, mean, spread in zip(
            matrix, self.products, self.means.tolist(), self.spreads.tolist(), strict=False
        ):
            row[:] = (values.product(factors) - mean) / spread
        return matrix.T


class _Values(dict[int, np.ndarray]):
    """Each feature's values, worked out when first needed."""

    def __init__(self, features: list[Feature], rows: pd.DataFrame) -> None:
        self.features, self.rows = features, rows

    def __missing__(self, index: int) -> np.ndarray:
        return self.setdefault(index, self.features[index].of(self.rows))

    def product(self, factors: Product) -> np.ndarray:
        return reduce(np.multiply, (self[index] for index in factors))


class _Guard:
    """Keeps out any figure that rests on a few patients."""

    def __init__(
        self, features: list[Feature], rows: pd.DataFrame, patients: np.ndarray, cell: int
    ) -> None:
        self.features, self.rows, self.patients, self.cell = features, rows, patients, cell
        self.weights = 1 / np.bincount(patients)[patients]
        self.sides: dict[int, np.ndarray] = {}

    def fills_cells(self, factors: Product) -> bool:
        """Whether each cell of the factors' cross table is empty, or has enough patients."""
        codes = reduce(lambda a, b: 3 * a + b, map(self._side, factors))
        table = np.bincount(codes, self.weights, 3 ** len(factors)).reshape([3] * len(factors))
        cells = table[(slice(_MISSING),) * len(factors)]
        return bool(cells.any() and (cells[cells > 0] > self.cell - 1e-6).all())

    def is_steady(self, figure: np.ndarray) -> bool:
        """Whether no patient moves the figure far."""
        moves = np.bincount(self.patients, figure - figure.mean())
        error = np.linalg.norm(moves)
        return bool(error > 1e-3 and max(moves.max(), -moves.min()) <= MOST_MOVED * error)

    def _side(self, index: int) -> np.ndarray:
        """Return by row 1 off a value that many rows share, such as zero, and otherwise 0."""
        if index not in self.sides:
            values = self.features[index].raw(self.rows)
            usual = np.nanquantile(values, 0.5, method="lower")
            is_shared = (values == usual).sum() > 0.3 * np.isfinite(values).sum()
            side = np.where(np.isnan(values), _MISSING, (values != usual) & is_shared)
            self.sides[index] = side.astype(np.int8)
        return self.sides[index]


def _by_importance(
    features: list[Feature], rows: pd.DataFrame, outcomes: list[str]
) -> Iterator[Product]:
    """Yield figures in the order in which a researcher's estimates depend on them."""
    rows = rows.iloc[:: -(-len(rows) // _MOST_RANKED)]

    def having(*forms: str) -> list[int]:
        return [index for index, feature in enumerate(features) if feature.form in forms]

    def apart(*choices: list[int]) -> Iterator[Product]:
        for factors in product(*choices):
            if len({features[index].column for index in factors}) == len(factors):
                yield factors

    plain = sorted(having("level", "number"), key=lambda index: not features[index].common)
    plain = sorted(plain, key=lambda index: features[index].column not in outcomes)[:_MOST_FEATURES]
    if not plain:
        return
    values = np.column_stack([features[index].of(rows) for index in plain]).astype(float)
    values /= np.sqrt((values**2).mean(axis=0)) + 1e-12
    correlations = values.T @ values / len(values)
    # A feature that those before it determine, such as the parent of a nested code, adds nothing.
    is_new = np.diag(np.linalg.cholesky(correlations + 1e-6 * np.eye(len(plain)))) > 0.03
    at = {index: place for place, index in enumerate(plain) if is_new[place]}
    wanted = [index for index in at if features[index].column in outcomes]
    relevance = (correlations[:, [at[index] for index in wanted or at]] ** 2).sum(axis=1)
    ranked = sorted(at, key=lambda index: -relevance[at[index]])
    common = [index for index in ranked if features[index].common]
    wanted = [index for index in wanted if features[index].common]

    def pairs(among: list[int]) -> list[Product]:
        """The clear ones first, since a model shrinks them. Chance must not order the others."""
        clear = _CLEAR / np.sqrt(len(values))
        strength = np.abs(correlations) * (np.abs(correlations) > clear)
        return sorted(apart(among, among), key=lambda pair: -strength[at[pair[0]], at[pair[1]]])

    missing, curved, cuts = having("missing"), having("curvature"), having("threshold")
    medians = [index for index in cuts if features[index].common]
    numbers = [index for index in common if features[index].form == "number"]
    crossed = common[:_MOST_CROSSED]
    clear = _clear_interactions(values[:, [at[index] for index in crossed]])
    yield from apart([*common, *missing])
    yield from apart(wanted, common)
    yield from apart(wanted, curved)
    yield from pairs(common)
    yield from ((index, index) for index in numbers)
    yield from apart(curved)
    yield from apart(ranked)
    yield from apart(wanted, [*ranked, *missing, *medians])
    yield from (tuple(crossed[place] for place in triple) for triple in clear)
    yield from apart(cuts)
    yield from apart(wanted, common, common)
    yield from apart(missing, common)
    # An interaction's estimate also follows how each of its two columns spreads with the other.
    yield from ((index, index, other) for index, other in apart(numbers, crossed))
    yield from combinations(crossed, 3)
    yield from apart(curved, common)
    yield from pairs(ranked)
    yield from apart(missing, missing)
    yield from apart(wanted, cuts)
    yield from apart(cuts, common)


def _clear_interactions(values: np.ndarray) -> list[Product]:
    """Return the triples in which the product of two columns best explains more of the third."""
    count, width = values.shape
    if width < 3:
        return []
    second = values.T @ values / count
    third = np.array([(values.T * column) @ values for column in values.T]) / count
    a, b, c = np.array(list(combinations(range(width), 3))).T
    determinant = 1 - second[a, b] ** 2 + 1e-6
    on_a = (second[a, c] - second[a, b] * second[b, c]) / determinant
    on_b = (second[b, c] - second[a, b] * second[a, c]) / determinant
    clarity = np.abs(third[a, b, c] - on_a * third[a, a, b] - on_b * third[a, b, b]) * count**0.5
    best = np.argsort(-clarity, kind="stable")[:width]
    return [(a[i], b[i], c[i]) for i in best if clarity[i] > _CLEAR]


def _distinct(products: Iterator[Product]) -> Iterator[Product]:
    seen = set()
    for factors in products:
        if (key := tuple(sorted(factors))) not in seen:
            seen.add(key)
            yield key


def _influence(real: RealFit, cohort: Cohort) -> np.ndarray:
    """Return each patient's influence on the real fit, times the real patients."""
    fitted, others = cases_of(real.plan, real.cohort), cases_of(real.plan, cohort)
    both = Cases(**{k: np.concatenate([v, vars(others)[k]]) for k, v in vars(fitted).items()})
    found = real.plan.estimator(both, np.arange(len(both.outcome)) < len(fitted.outcome))
    moves = (found.influence[len(fitted.outcome) :] / real.fit.errors)[:, real.reported]
    sizes = [len(rows_of(real.plan.analysis, each)) for each in (real.cohort, cohort)]
    scale = cohort.patient_count * sizes[0] / sizes[1]
    return scale * by_patient(moves, others.patients, cohort.patient_count)
