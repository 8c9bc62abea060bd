"""The evidence for the gate's privacy rules. Nothing here knows a limit."""

from collections.abc import Callable, Iterable
from functools import partial

from gatekeeper.core.measurement import Finding
from gatekeeper.evaluation.attacks import alarms, informed, views
from gatekeeper.evaluation.attacks.copied_histories import copied_histories
from gatekeeper.evaluation.attacks.copies import copies, detection_limit
from gatekeeper.evaluation.attacks.history_tracing import history_scores
from gatekeeper.evaluation.attacks.inference import inference
from gatekeeper.evaluation.attacks.linkability import linkability
from gatekeeper.evaluation.attacks.linked_rows import with_linked_rows
from gatekeeper.evaluation.attacks.membership import membership
from gatekeeper.evaluation.attacks.rare_values import rare_values
from gatekeeper.evaluation.attacks.singling_out import singling_out
from gatekeeper.evaluation.attempt import finding_or_miss
from gatekeeper.evaluation.intervals import auc, worst_of
from gatekeeper.evaluation.trial import Trial


def screen(trial: Trial) -> tuple[Finding, ...]:
    """Measure the cheap rules. The audit repeats them, so it cannot pass a file that they fail."""
    found = (finding_or_miss(rule, partial(_MEASURES[rule], trial, False)) for rule in _SCREENED)
    return with_linked_rows(tuple(found), trial)


def audit(trial: Trial) -> tuple[Finding, ...]:
    """Measure every privacy rule, with every attack."""
    return with_linked_rows(measured(trial, _MEASURES), trial)


def measured(trial: Trial, rules: Iterable[str]) -> tuple[Finding, ...]:
    """Measure these rules on the patients' records, with every attack."""
    return tuple(finding_or_miss(rule, partial(_MEASURES[rule], trial, True)) for rule in rules)


def second_look(trial: Trial, rule: str) -> Finding:
    """Measure an alarm again, with more non-members."""
    each = (alarms.second_look(view, rule) for view, _ in _views(trial, True))
    return finding_or_miss(rule, lambda: _surest(each))


def since_version_2(trial: Trial) -> tuple[Finding, ...]:
    """Measure what the gate of record versions 1 and 2 could not see, as far as needs no refit."""

    def traced() -> Finding:
        patients = trial.split.cached(informed.attacked).patients
        scores = informed.histogram_scores(trial), history_scores(trial, patients)
        found = [auc(each, ~trial.split.held_out[patients]) for each in scores if each is not None]
        return Finding(rule="membership", **vars(worst_of(found, 0.05, no_risk=0.5)))

    runs = partial(finding_or_miss, "copies", partial(trial.cached, copied_histories))
    return finding_or_miss("membership", traced), *(runs() for _ in trial.synthetic.history_tables)


def _views(trial: Trial, thorough: bool) -> list[tuple[views.View, bool]]:
    """Each form of the file, and whether it meets every attack. The worst finding counts."""
    repaired = trial.cached(views.repaired) if thorough else ()
    return [(v, thorough) for v in trial.cached(views.as_given)] + [(v, False) for v in repaired]


def _membership(trial: Trial, thorough: bool) -> Finding:
    found = [membership(v, trial.split.alpha, thorough=deep) for v, deep in _views(trial, thorough)]
    parts = {attack: max(each.parts.get(attack, 0) for each in found) for attack in found[0].parts}
    bounds = {end: max(getattr(each, end) for each in found) for end in ("lower", "upper")}
    worst = max(found, key=lambda finding: finding.value or 0)
    return worst.model_copy(update=bounds | {"parts": parts})


def _top_ranked(trial: Trial, thorough: bool) -> Finding:
    return _surest(alarms.top_ranked(v, thorough=deep) for v, deep in _views(trial, thorough))


def _outliers(trial: Trial, thorough: bool) -> Finding:
    return _surest(view.cached(alarms.outliers) for view, _ in _views(trial, thorough))


def _copies(trial: Trial, thorough: bool) -> Finding:
    found = _surest(copies(view, thorough=thorough) for view, _ in _views(trial, thorough))
    if found.lower or not thorough:
        return found
    limit = detection_limit(trial.cached(views.released))
    return found.model_copy(update={"detection_limit": limit})


def _on_released(
    attack: Callable[[views.View, float], Finding],
) -> Callable[[Trial, bool], Finding]:
    return lambda trial, _: attack(trial.cached(views.released), trial.split.alpha)


def _surest(findings: Iterable[Finding]) -> Finding:
    return max(findings, key=lambda finding: finding.lower or 0)


# By rule of `core/rules.py`: its finding on a trial, with every attack or only the cheap ones.
_MEASURES: dict[str, Callable[[Trial, bool], Finding]] = {
    "membership": _membership,
    "top_ranked": _top_ranked,
    "outliers": _outliers,
    "copies": _copies,
    "singling_out": _on_released(singling_out),
    "linkability": _on_released(linkability),
    "inference": _on_released(inference),
    "rare_values": lambda trial, _: trial.cached(rare_values),
}
_SCREENED = ("membership", "top_ranked", "outliers", "copies", "rare_values")
