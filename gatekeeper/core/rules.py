"""The gate's rules: what each tests, how the report words it, and what to try if it is missed.

`verify` replays each record by the rules of its own version. So a released rule's name, kind, test,
`since` and default limit never change. `evaluation/attacks/findings.py` measures the privacy rules.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

from gatekeeper.core.request import Request

LATEST = 3  # version of the record

Kind = Literal["privacy", "usefulness"]
# A ceiling or floor passes only when its whole interval is on the right side of the limit. An
# alarm, which records store as "tripwire", fails when its whole interval is above it. From version
# 3 on it is inconclusive while its estimate is above it and its interval excludes the `ideal`.
Test = Literal["ceiling", "floor", "tripwire"]


def _(sentence: str) -> str:
    """Marks a sentence for translation."""
    return sentence


@dataclass(frozen=True)
class Circumstances:
    """What is so of a refused file, as far as it bears on advice. The defaults promise nothing."""

    can_train_longer: bool = False
    can_refit: bool = False
    has_epsilon: bool = False
    can_coarsen: bool = False  # a column behind the finding has more than two values
    rows_per_real_row: float = 1
    earlier_releases: bool = False  # they are why it was refused


@dataclass(frozen=True)
class Remedy:
    sentence: str
    fits: Callable[[Circumstances], bool]


TRAIN_LONGER = Remedy(_("Run at a higher effort."), lambda so: so.can_train_longer)
REFIT = Remedy(_("Allow more refits in the policy."), lambda so: so.can_refit)
LOWER_EPSILON = Remedy(_("Lower ε."), lambda so: so.has_epsilon)
RAISE_EPSILON = Remedy(_("Raise ε, if the policy allows it."), lambda so: so.has_epsilon)
COARSEN = Remedy(
    _("Coarsen exact values: ages into bands, dates into months, codes into groups."),
    lambda so: so.can_coarsen,
)
FEWER_ROWS = Remedy(_("Release fewer rows."), lambda so: so.rows_per_real_row > 1.5)
MORE_ROWS = Remedy(
    _("The file has too few rows to be useful. Ask for about as many as the real table has."),
    lambda so: so.rows_per_real_row < 0.25,
)
REUSE = Remedy(
    _("More patients or refits do not undo an earlier release. Reuse its file instead."),
    lambda so: so.earlier_releases,
)


@dataclass(frozen=True, kw_only=True)
class Rule:
    name: str  # of its findings, and of its limit in a policy
    kind: Kind
    test: Test
    title: str
    measure: str  # what its figure is
    met: str
    failed: str
    advice: str  # true of every file that misses it
    remedies: tuple[Remedy, ...] = ()
    unit: Literal["number", "share", "ratio", "count"] = "number"  # a count's limit is none at all
    ideal: float = 0  # what a file that leaks nothing and loses nothing would measure
    meaningful: tuple[float, float] = (0, 0.99)  # outside these, a limit is a mistake
    rehearsed: bool = False  # whether other splits of the cohort can settle it
    since: int = 1  # the first version of the record that it judges
    default_limit: float | None = None  # for policies written before the rule existed
    legal_risk: Literal["singling_out", "linkability", "inference"] | None = None
    asked_for: Callable[[Request], bool] | None = None  # only usefulness may depend on the request


RULES = (
    Rule(
        name="membership",
        kind="privacy",
        test="ceiling",
        title=_("Telling who was in the data"),
        measure=_("Membership: AUC of the strongest attack. 0.5 is a guess, 1 is certainty."),
        met=_(
            "Someone who holds a patient’s record can tell only a little better than by guessing, "
            "if at all, whether it was used to make the file."
        ),
        failed=_(
            "Someone who holds a patient’s record can tell too well whether it was used to make "
            "the file."
        ),
        advice=_("Use more patients or fewer columns."),
        remedies=(FEWER_ROWS, REFIT, LOWER_EPSILON),
        ideal=0.5,
        meaningful=(0.5, 0.99),
        legal_risk="inference",
        rehearsed=True,
    ),
    Rule(
        name="top_ranked",
        kind="privacy",
        test="tripwire",
        title=_("The most exposed patients"),
        measure=_(
            "How many times likelier a member is than a non-member to be among the attacks’ surest "
            "guesses."
        ),
        met=_("There is no clear sign that a few patients are exposed behind a harmless average."),
        failed=_("Some patients can be recognised with confidence, whatever the average says."),
        advice=_("The model may have memorised some patients. Drop the most detailed columns."),
        remedies=(COARSEN, REFIT, LOWER_EPSILON),
        unit="ratio",
        ideal=1,
        meaningful=(1, 100),
        legal_risk="inference",
        rehearsed=True,
    ),
    Rule(
        name="outliers",
        kind="privacy",
        test="tripwire",
        title=_("Unusual patients"),
        measure=_(
            "The same ratio of members to non-members, among the most unusual patients alone."
        ),
        met=_(
            "There is no clear sign that patients with a rare combination of values can be "
            "recognised."
        ),
        failed=_("Patients with a rare combination of values can be recognised in the file."),
        advice=_("Raise the smallest cell, or drop the columns in which patients stand out."),
        remedies=(COARSEN,),
        unit="ratio",
        ideal=1,
        meaningful=(1, 100),
        legal_risk="inference",
        rehearsed=True,
    ),
    Rule(
        name="copies",
        kind="privacy",
        test="tripwire",
        title=_("Copies of patients"),
        measure=_(
            "Share of patients with an exact or near copy in the file, beyond how often real "
            "patients match each other."
        ),
        met=_("Patients’ records were not found in the file more often than chance explains."),
        failed=_("Some patients’ records are in the file, unchanged or lightly disguised."),
        advice=_(
            "Use a model that generalises more. Deleting the copied rows is no cure, as the gaps "
            "give patients away too."
        ),
        unit="share",
        legal_risk="singling_out",
    ),
    Rule(
        name="singling_out",
        kind="privacy",
        test="ceiling",
        title=_("Singling out a patient"),
        measure=_(
            "Success of descriptions drawn from the file at isolating one member, minus that on "
            "non-members."
        ),
        met=_(
            "The file gives little or no help in finding a description that fits one patient and "
            "no other."
        ),
        failed=_("The file helps to find descriptions that fit one patient and no other."),
        advice=_("Release fewer columns that describe a person."),
        remedies=(COARSEN,),
        legal_risk="singling_out",
        rehearsed=True,
    ),
    Rule(
        name="linkability",
        kind="privacy",
        test="ceiling",
        title=_("Linking a patient’s records"),
        measure=_(
            "Success at joining two halves of a member’s record through the file, minus that on "
            "non-members."
        ),
        met=_(
            "The file gives little or no help in joining what two other sources know about one "
            "patient."
        ),
        failed=_("The file helps to join what two other sources know about one patient."),
        advice=_("Release fewer quasi-identifiers."),
        remedies=(COARSEN,),
        legal_risk="linkability",
        rehearsed=True,
    ),
    Rule(
        name="inference",
        kind="privacy",
        test="ceiling",
        title=_("Inferring a sensitive fact"),
        measure=_(
            "Success at guessing a member’s sensitive value, minus that on non-members, for the "
            "worst column."
        ),
        met=_(
            "The file reveals little or nothing about a patient’s sensitive values beyond what "
            "holds for similar people."
        ),
        failed=_(
            "The file reveals more about its own patients’ sensitive values than about those of "
            "similar people."
        ),
        advice=_("Drop the sensitive column, or the columns that predict it."),
        remedies=(COARSEN,),
        legal_risk="inference",
        rehearsed=True,
    ),
    Rule(
        name="rare_values",
        kind="privacy",
        test="ceiling",
        title=_("Rare or identifying values"),
        measure=_(
            "Count of source identifiers, and of categories and extremes that too few patients "
            "hold."
        ),
        met=_("No identifier, rare category or extreme value in the file points to a patient."),
        failed=_("The file holds values that belong to only a few patients."),
        advice=_("Mark columns that hold identifiers as such, and group rare codes."),
        unit="count",
        legal_risk="singling_out",
    ),
    Rule(
        name="lift_kept",
        kind="usefulness",
        test="floor",
        title=_("Predictive value kept"),
        measure=_(
            "Share of the real data’s advantage over guessing that a model trained on the file "
            "keeps."
        ),
        met=_(
            "A model built on the file predicts real patients’ outcomes well enough for this "
            "policy."
        ),
        failed=_(
            "A model built on the file would serve real patients too poorly to justify a release."
        ),
        advice=_("Use more patients, and check that the real data predict the target at all."),
        remedies=(TRAIN_LONGER, RAISE_EPSILON),
        unit="share",
        ideal=1,
        meaningful=(0, 1),
        asked_for=lambda request: request.target is not None,
        rehearsed=True,
    ),
    Rule(
        name="column_shapes",
        kind="usefulness",
        test="floor",
        title=_("Likeness of the columns"),
        measure=_("Mean agreement of each column’s distribution with the real one, from 0 to 1."),
        met=_("Column by column, the file describes a population much like the real patients."),
        failed=_("The file would give a misleading picture of these patients."),
        advice=_("Check the columns’ types, and group codes with many values."),
        remedies=(TRAIN_LONGER, RAISE_EPSILON),
        ideal=1,
        meaningful=(0, 1),
    ),
    Rule(
        name="estimates",
        kind="usefulness",
        test="ceiling",
        title=_("Declared estimates agree"),
        measure=_(
            "Largest distance of an exposure’s estimate from the real one, in real standard "
            "errors. The adjustments, and the exposure without them, count a third."
        ),
        met=_("Each declared analysis gives on the file about the answer that the real rows give."),
        failed=_(
            "A declared analysis would give another answer on the file than on the real rows."
        ),
        advice=_("Join small groups, or declare fewer analyses and adjustments."),
        remedies=(TRAIN_LONGER, RAISE_EPSILON),
        meaningful=(0, 4),
        default_limit=1,
        asked_for=lambda request: any(analysis.required for analysis in request.analyses),
        since=2,
    ),
)
REHEARSED_RULES = tuple(rule.name for rule in RULES if rule.rehearsed)
REHEARSED_ALARMS = tuple(r.name for r in RULES if r.rehearsed and r.test == "tripwire")


@dataclass(frozen=True)
class RuleSet:
    version: int
    rules: tuple[Rule, ...]
    unasked: tuple[str, ...]  # left out since the request has no use for them, and not missing


def rule_named(name: str) -> Rule:
    return next(rule for rule in RULES if rule.name == name)


def rule_set(version: int = LATEST, unasked: Collection[str] = ()) -> RuleSet:
    """The rules of a version. Only one that depends on the request can be left out, from 2 on."""
    listed = [rule for rule in RULES if rule.since <= version]
    left_out = tuple(r.name for r in listed if r.name in unasked and r.asked_for and version > 1)
    return RuleSet(version, tuple(r for r in listed if r.name not in left_out), left_out)


def planned_for(request: Request) -> RuleSet:
    return rule_set(LATEST, [r.name for r in RULES if r.asked_for and not r.asked_for(request)])


EVERY_RULE = rule_set()
