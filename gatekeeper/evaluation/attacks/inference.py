"""Inference: knowing the rest of a record, the attacker reads a secret off the nearest row.

The attack is Anonymeter's (Giomi et al. 2023). The risk is the plain difference from the control:
dividing by 1 - control, as Anonymeter does, blows up on a column that is easy to guess.
"""

import numpy as np

from gatekeeper.core.measurement import Finding
from gatekeeper.evaluation.attacks import attack_targets
from gatekeeper.evaluation.attacks.likeness import gower
from gatekeeper.evaluation.attacks.membership import sampled_rows
from gatekeeper.evaluation.attacks.search import nearest_without
from gatekeeper.evaluation.attacks.views import View
from gatekeeper.evaluation.intervals import Statistic, advantage, worst_of
from gatekeeper.evaluation.trial import NotApplicable

_TOLERANCE = 0.05
_EASY = 0.5  # guessed this often for non-members, a column can hardly show a leak
_FEWEST_ON_A_SIDE = 10


def inference(view: View, alpha: float) -> Finding:
    """How much more often a secret is guessed for members than for non-members."""
    cohort = view.cohort
    panel, right = cohort.cached(attack_targets.targets), view.cached(successes)
    estimates = [advantage(column, panel.member) for column in right]
    secrets = sorted(_secrets(view), key=lambda j: -estimates[j].value)
    interval = worst_of(
        [estimates[j] for j in secrets],
        alpha,
        no_risk=0,
        supporting=[found for j in secrets if (found := _among_the_uncommon(view, j))],
    )
    return Finding(
        rule="inference",
        **vars(interval),
        patients=len(panel.member),
        sampled_rows=sampled_rows(cohort, panel),
        drivers=tuple(cohort.names[j] for j in secrets[:3] if estimates[j].value > 0),
        parts={name: e.value for name, e in zip(cohort.names, estimates, strict=True)},
    )


def successes(view: View) -> np.ndarray:
    """Columns × target patients: the share of the patient's rows that were guessed right."""
    panel = view.cohort.cached(attack_targets.targets)
    return np.array([panel.mean(column) for column in view.cached(guessed)])


def guessed(view: View) -> np.ndarray:
    """Columns × target rows. A number is right within 5%, and a date within 5% of the spread."""
    cohort = view.cohort
    if len(cohort.scales) < 2:
        raise NotApplicable("A single column leaves nothing to infer it from.")
    targets = cohort.rows.take(cohort.cached(attack_targets.targets).rows)
    sources = nearest_without(cohort.cached(gower), targets.levels, view.synthetic.levels)
    right = []
    for j, scale in enumerate(cohort.scales):
        truth, guess = targets.values[:, j], view.synthetic.values[sources[:, j], j]
        slack = 0 if scale.column.is_categorical else _TOLERANCE * np.abs(guess)
        if scale.column.is_temporal and len(scale.points):
            slack = _TOLERANCE * scale.points.std()
        right.append((np.abs(guess - truth) <= slack) | (np.isnan(guess) & np.isnan(truth)))
    return np.array(right)


def _secrets(view: View) -> list[int]:
    """The sensitive columns, or all. If all are easy to guess, the hardest column joins them."""
    cohort = view.cohort
    control = view.cached(successes)[:, ~cohort.cached(attack_targets.targets).member].mean(axis=1)
    sensitive = [j for j, scale in enumerate(cohort.scales) if scale.column.role == "sensitive"]
    if not sensitive:
        return list(range(len(cohort.scales)))
    if control[sensitive].min() > _EASY:
        return sorted({*sensitive, int(control.argmin())})
    return sensitive


def _among_the_uncommon(view: View, position: int) -> Statistic | None:
    """The risk to patients without the usual value: the few with the diagnosis, say."""
    cohort = view.cohort
    panel, shares = cohort.cached(attack_targets.targets), cohort.shares[position]
    uncommon = cohort.rows.levels[panel.rows, position] != shares.argmax()
    weight = panel.mean(uncommon)
    held = weight > 0
    member = panel.member[held]
    if shares.max() <= _EASY or min(member.sum(), (~member).sum()) < _FEWEST_ON_A_SIDE:
        return None
    right = panel.mean(view.cached(guessed)[position] & uncommon)
    return advantage(right[held] / weight[held], member)
