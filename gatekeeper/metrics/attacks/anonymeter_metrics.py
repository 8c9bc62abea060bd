"""The study's four Anonymeter metrics, from the attacks that the gate's rules already run.

Each is the attack's success on training patients minus its success on holdout patients.
"""

import numpy as np

from gatekeeper.metrics.attacks import inference, panels, singling_out, views
from gatekeeper.metrics.attacks import linkability as linking
from gatekeeper.metrics.attacks.membership import sampled_rows
from gatekeeper.metrics.context import NotApplicable, Reading, Subject


def linkability(subject: Subject) -> Reading:
    view = subject.once(views.released)
    return _worst(view, np.array(list(view.once(linking.successes).values())))


def attribute_inference(subject: Subject) -> Reading:
    """The worst over all columns."""
    view = subject.once(views.released)
    return _worst(view, view.once(inference.successes))


def singling_out_univariate(subject: Subject) -> Reading:
    view = subject.once(views.released)
    columns = view.once(singling_out.univariate)
    queries = sum(column.queries for column in columns)
    return _isolated(view, singling_out.Isolations(queries, np.hstack([c.rows for c in columns])))


def singling_out_multivariate(subject: Subject) -> Reading:
    view = subject.once(views.released)
    return _isolated(view, view.once(singling_out.multivariate))


def _worst(view: views.View, successes: np.ndarray) -> Reading:
    panel = view.cohort.once(panels.targets)
    attack, control = (successes[:, side].mean(axis=1) for side in (panel.member, ~panel.member))
    worst = (attack - control).argmax()
    risk = max(float(attack[worst] - control[worst]), 0)
    rates = {"attack": float(attack[worst]), "control": float(control[worst])}
    return Reading(risk, 1 - risk, rates, sampled_rows(view.cohort, panel))


def _isolated(view: views.View, found: singling_out.Isolations) -> Reading:
    view.cohort.once(panels.everyone)  # refuses a cohort without a holdout
    if not found.queries:
        raise NotApplicable("No query of this kind isolates a synthetic row.")
    risk = max(found.risk(view.cohort).value, 0)
    return Reading(risk, 1 - risk, {"queries": found.queries, "isolating": len(found.rows)})
