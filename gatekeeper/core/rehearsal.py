"""What the reference files and rehearsals of one candidate showed, as the record keeps it."""

from gatekeeper.core.frozen import Frozen
from gatekeeper.core.measurement import Finding
from gatekeeper.core.rules import rule_named


class Rehearsal(Frozen):
    """The candidate's findings hold the conclusions. This says how they came about."""

    references: int = 0  # files made only for the informed attacker
    rehearsals: int = 0  # refits that were measured; none where the file's own split was enough
    rules: tuple[str, ...] = ()  # those that the rehearsals or, without any, a second look decided
    own: tuple[Finding, ...] = ()  # the same rules on the file itself and its own holdout
    contradicted: tuple[str, ...] = ()  # there the file did worse, so its own finding stands
    alone_value: float | None = None  # membership from this file without earlier releases
    alone_upper: float | None = None
    worst_off: float | None = None  # the calibrated AUC among the most exposed tenth
    worst_off_upper: float | None = None
    lift_over_parts: bool = False  # an extension's predictive value is the whole file's
    printed: int = 0  # real estimates in the report, which the membership finding allows for
    pooled: int = 0  # earlier releases within the membership finding
    attacked_with: int = 0  # earlier files that were also attacked together with this one
    together: float | None = None  # the AUC of the strongest of those attacks
    remade: int = 0  # of them, those without a recorded bound, whose model was rehearsed instead


def worst_of_both(first: Finding, second: Finding) -> Finding:
    """Two sets of attacks on one file, as one finding."""
    if first.status != "measured":
        return first
    names = ("value", "lower", "upper")
    figures = {name: max(getattr(first, name), getattr(second, name)) for name in names}
    return first.model_copy(update=figures | {"parts": first.parts | second.parts})


def contradicts(own: Finding, rehearsed: Finding) -> bool:
    """Whether the file's whole interval lies on the bad side of its recipe's."""
    if own.lower is None or own.upper is None or rehearsed.lower is None or rehearsed.upper is None:
        return False
    test = rule_named(own.rule).test
    if test == "floor":
        return own.upper < rehearsed.lower
    # An alarm is rehearsed because the most striking of its many looks stood out.
    return own.lower > rehearsed.upper * (2 if test == "tripwire" else 1)


def out_of_reach(finding: Finding, limit: float, narrowing: float) -> bool:
    """Whether the estimate is unlikely to pass even once its interval has narrowed by this factor.

    Giving up early can lose a candidate, but never passes one, so it costs no error rate.
    """
    if finding.value is None or finding.lower is None or finding.upper is None:
        return False
    test = rule_named(finding.rule).test
    if test == "tripwire":  # on one trial its estimate is mostly luck
        return False
    if test == "floor":
        return limit - finding.value > (finding.upper - finding.value) / 2
    reach = finding.upper - finding.value
    return finding.value + narrowing * reach - limit > reach / 2
