"""The study's four Anonymeter metrics, from the attacks that the gate's rules already run.

Each is the attack's success on training patients minus its success on holdout patients.
"""

import numpy as np

from gatekeeper.attacks import attack_targets, inference, singling_out, views
from gatekeeper.attacks import linkability as linking
from gatekeeper.attacks.membership import sampled_rows
from gatekeeper.measuring.comparison import Comparison, MetricValue, NotApplicable


def linkability(comparison: Comparison) -> MetricValue:
    view = comparison.cached(views.released)
    return _worst(view, np.array(list(view.cached(linking.successes).values())))


def attribute_inference(comparison: Comparison) -> MetricValue:
    """The worst over all columns."""
    view = comparison.cached(views.released)
    return _worst(view, view.cached(inference.successes))


def singling_out_univariate(comparison: Comparison) -> MetricValue:
    view = comparison.cached(views.released)
    columns = view.cached(singling_out.univariate)
    queries = sum(column.queries for column in columns)
    return _isolated(view, singling_out.Isolations(queries, np.hstack([c.rows for c in columns])))


def singling_out_multivariate(comparison: Comparison) -> MetricValue:
    view = comparison.cached(views.released)
    return _isolated(view, view.cached(singling_out.multivariate))


def _worst(view: views.View, successes: np.ndarray) -> MetricValue:
    panel = view.cohort.cached(attack_targets.targets)
    attack, control = (successes[:, side].mean(axis=1) for side in (panel.member, ~panel.member))
    worst = (attack - control).argmax()
    risk = max(float(attack[worst] - control[worst]), 0)
    rates = {"attack": float(attack[worst]), "control": float(control[worst])}
    return MetricValue(risk, 1 - risk, rates, sampled_rows(view.cohort, panel))


def _isolated(view: views.View, found: singling_out.Isolations) -> MetricValue:
    view.cohort.cached(attack_targets.everyone)  # refuses a cohort without a holdout
    if not found.queries:
        raise NotApplicable("No query of this kind isolates a synthetic row.")
    risk = max(found.risk(view.cohort).value, 0)
    return MetricValue(risk, 1 - risk, {"queries": found.queries, "isolating": len(found.rows)})
