"""What a file is good for, as a clinician would ask. Only aggregates of whole cells."""

import math
from typing import Literal

from gatekeeper.core.clinical_rules import RuleForm
from gatekeeper.core.frozen import Frozen

TABLE_ONE_COLUMNS, TABLE_ONE_LEVELS = 24, 4


class TaskScore(Frozen):
    """One figure on real holdout patients, of a model trained on real and on synthetic rows."""

    measure: str  # auc, macro_f1 or r2
    real: float
    synthetic: float


class Subgroup(Frozen):
    column: str
    label: str
    patients: int
    scores: tuple[TaskScore, ...]


class Estimate(Frozen):
    value: float
    lower: float
    upper: float


def decimals_for(width: float) -> int:
    """Return how many decimals show two digits of an interval's width."""
    return 1 - math.floor(math.log10(width or 1))


class Effect(Frozen):
    """One term of a regression on the target, fitted to the real and to the synthetic rows."""

    column: str
    level: str | None = None  # None for a number, whose effect is per standard deviation
    real: Estimate
    synthetic: Estimate
    same_sign: bool
    overlap: float  # of the two 95% intervals, 0 to 1


class Contrast(Frozen):
    """One estimate: a difference, the logarithm of a ratio, or a point on a curve."""

    term: str = ""
    time: float | None = None  # of a point on a curve
    level: str | None = None  # None for a number, whose effect is per unit, or for a date per year
    reference: str | None = None
    real: Estimate
    synthetic: Estimate | None  # as the recipient's software gives it; None if it gives none


class AnalysisResult(Frozen):
    """One declared analysis, fitted to the real and to the synthetic rows."""

    kind: str
    formula: str = ""  # without its kind; empty in version 2
    ratio: bool = False  # its estimates are logarithms of ratios
    required: bool = True
    visits: Literal["all", "first"] | None = None  # None where the file has no visits
    outcomes: tuple[str, ...]
    exposure: str
    adjust: tuple[str, ...] = ()
    event: str | None = None  # the value of the last outcome column that counts as the event
    contrasts: tuple[Contrast, ...]
    levels_withheld: bool = False  # some levels or terms have too few patients to show
    error_factor: float  # the recipient multiplies these estimates' standard errors by it

    @property
    def label(self) -> str:
        return f"{self.kind}: {self.formula}"

    @property
    def key(self) -> str:
        """What is printed. One formula may show all its terms or one, of all visits or one."""
        return f"{self.label} ({len(self.contrasts)} of {self.visits or 'all'})"


class TermType(Frozen):
    """Random undeclared estimates of one type, and how many the file gives nearly rightly."""

    name: str
    estimates: int
    within_one_error: float  # the share within one real standard error of the real estimate


class Shrinkage(Frozen):
    """The share of their strength that undeclared associations keep. Of version 2 only."""

    strong: bool  # otherwise modest
    associations: int
    median: float
    lowest_tenth: float  # one association in ten keeps less


class Distribution(Frozen):
    """One column's shares by category or bin. The outer bins are open, so no extreme shows."""

    column: str
    categories: tuple[str, ...] = ()  # for a categorical column: one per share
    edges: tuple[float, ...] = ()  # otherwise the inner edges; dates in seconds since 1970
    real: tuple[float, ...]
    synthetic: tuple[float, ...]
    real_missing: float | None = None  # None where too few patients lack a value, or have one
    synthetic_missing: float | None = None
    # A number's mean and standard deviation, to two digits of the latter.
    real_moments: tuple[float, float] | None = None
    synthetic_moments: tuple[float, float] | None = None

    def as_in_table_one(self) -> "Distribution":
        """Return it without a number's bins, and with the commonest levels only."""
        levels = len(self.categories[:TABLE_ONE_LEVELS])
        kept = {name: getattr(self, name)[:levels] for name in ("categories", "real", "synthetic")}
        return self.model_copy(update=kept | {"edges": ()})


class Associations(Frozen):
    """The strength, 0 to 1, of each pair's association."""

    columns: tuple[str, ...]
    real: tuple[tuple[float, ...], ...]
    synthetic: tuple[tuple[float, ...], ...]


class Correlation(Frozen):
    """Spearman's, of two columns or of one measurement with its next value."""

    columns: tuple[str, ...]
    real: float
    synthetic: float


Oddity = Literal["pooled", "gaps", "range", "invented", "hours", "shares"]


class Implausible(Frozen):
    """A column whose released values differ plainly from the source's."""

    column: str
    oddities: tuple[Oddity, ...]


class UnkeptRule(Frozen):
    """A rule that the real histories keep, that the request lacks, and that the file breaks."""

    table: str
    form: RuleForm
    patients: int  # synthetic ones


class Usefulness(Frozen):
    task: tuple[TaskScore, ...] = ()
    detection_auc: float | None = None
    subgroups: tuple[Subgroup, ...] = ()
    effects: tuple[Effect, ...] = ()
    distributions: tuple[Distribution, ...] = ()
    table_one_only: bool = False  # the distributions hold no more than Table 1 shows
    associations: Associations | None = None
    analyses: tuple[AnalysisResult, ...] = ()
    battery: tuple[TermType, ...] = ()
    error_factor: float = 1  # by which the battery's intervals need to be widened
    shrinkage: tuple[Shrinkage, ...] = ()
    implausible: tuple[Implausible, ...] | None = None  # None if the columns were not compared
    # Of linked data:
    row_counts: tuple[str, ...] = ()  # the distributions that count a patient's rows in a table
    carry_over: tuple[Correlation, ...] = ()
    table_relations: tuple[Correlation, ...] = ()
    unkept_rules: tuple[UnkeptRule, ...] | None = None  # None if none were sought

    def without_real_figures(self) -> "Usefulness":
        """Leave out the many exact figures about real patients that nobody declared."""
        tables = ("effects", "distributions", "row_counts", "carry_over", "table_relations")
        return self.model_copy(update=dict.fromkeys(tables, ()) | {"associations": None})

    def within(self, figures: int) -> "Usefulness":
        """Return it with Table 1, and with as much else as so many real figures cover.

        Effects and correlations come first, then the distributions, and last the associations.
        """
        figures -= len(self.effects) + len(self.carry_over) + len(self.table_relations)
        shown = self if figures >= 0 else self.without_real_figures()
        table_one = [
            spread.as_in_table_one()
            for spread in self.distributions
            if spread.categories or spread.real_moments
        ][:TABLE_ONE_COLUMNS]
        figures -= sum(len(spread.real) for spread in self.distributions)
        if figures < 0:
            only = {"distributions": tuple(table_one), "row_counts": (), "table_one_only": True}
            shown = shown.model_copy(update=only)
        figures -= math.comb(len(self.associations.columns), 2) if self.associations else 0
        return shown if figures >= 0 else shown.model_copy(update={"associations": None})
