"""The evidence for the gate's privacy rules. Nothing here knows a limit."""

from collections.abc import Callable, Iterable
from functools import partial

from gatekeeper.core.measurement import Finding
from gatekeeper.evaluation.attacks import alarms, views
from gatekeeper.evaluation.attacks.copies import copies
from gatekeeper.evaluation.attacks.inference import inference
from gatekeeper.evaluation.attacks.linkability import linkability
from gatekeeper.evaluation.attacks.membership import membership
from gatekeeper.evaluation.attacks.rare_values import rare_values
from gatekeeper.evaluation.attacks.singling_out import singling_out
from gatekeeper.evaluation.attempt import Miss, attempt
from gatekeeper.evaluation.trial import Trial


def screen(trial: Trial) -> tuple[Finding, ...]:
    """The cheap rules. The audit repeats them, so it cannot pass a file that they fail."""
    return tuple(_matching_rules(trial, trial.split.alpha, thorough=False))


def audit(trial: Trial, alpha: float | None = None) -> tuple[Finding, ...]:
    """All eight privacy rules, with bounds at `alpha` or else at the reference's."""
    error = alpha or trial.split.alpha
    *matched, rare = _matching_rules(trial, error, thorough=True)
    return (
        *matched,
        *(on_average(trial, r, error) for r in ("singling_out", "linkability", "inference")),
        rare,
    )


def on_average(trial: Trial, rule: str, alpha: float) -> Finding:
    """One of the rules that compare the average member with the average non-member."""
    measures: dict[str, Callable[[views.View, float], Finding]] = {
        "membership": partial(membership, thorough=True),
        "singling_out": singling_out,
        "linkability": linkability,
        "inference": inference,
    }
    return _attempt(rule, lambda: measures[rule](trial.cached(views.released), alpha))


def _matching_rules(trial: Trial, alpha: float, *, thorough: bool) -> list[Finding]:
    """The rules that run on every view of the file, of which the worst counts, and rare values."""

    def each_view() -> list[tuple[views.View, bool]]:
        given = [(view, thorough) for view in trial.cached(views.as_given)]
        return given + [
            (view, False) for view in (trial.cached(views.repaired) if thorough else ())
        ]

    def of_membership() -> Finding:
        found = [membership(view, alpha, thorough=deep) for view, deep in each_view()]
        worst = max(found, key=lambda finding: finding.value or 0)
        return worst.model_copy(
            update={
                "lower": max(finding.lower or 0 for finding in found),
                "upper": max(finding.upper or 0 for finding in found),
                "parts": {
                    attack: max(finding.parts.get(attack, 0) for finding in found)
                    for attack in found[0].parts
                },
            }
        )

    return [
        _attempt("membership", of_membership),
        _attempt(
            "top_ranked",
            lambda: _surest(alarms.top_ranked(v, thorough=deep) for v, deep in each_view()),
        ),
        _attempt("outliers", lambda: _surest(v.cached(alarms.outliers) for v, _ in each_view())),
        _attempt("copies", lambda: _surest(view.cached(copies) for view, _ in each_view())),
        _attempt("rare_values", lambda: trial.cached(rare_values)),
    ]


def _surest(findings: Iterable[Finding]) -> Finding:
    return max(findings, key=lambda finding: finding.lower or 0)


def _attempt(rule: str, measure: Callable[[], Finding]) -> Finding:
    found = attempt(measure)
    if isinstance(found, Miss):
        return Finding(rule=rule, status=found.status, reason=found.reason)
    return found
