"""Linkability: the file shows that two parts of a record, held apart, belong to one patient.

The attack is Anonymeter's (Giomi et al. 2023): the link is made when both parts have the same
nearest synthetic row. Where several are equally near, Anonymeter picks one, and so misses a
verbatim copy of a table of labels. Here all of them count.
"""

import numpy as np

from gatekeeper.core.measurement import Finding
from gatekeeper.evaluation.attacks import attack_targets
from gatekeeper.evaluation.attacks.likeness import gower
from gatekeeper.evaluation.attacks.membership import sampled_rows, synthetic_neighbours
from gatekeeper.evaluation.attacks.search import nearest
from gatekeeper.evaluation.attacks.views import View
from gatekeeper.evaluation.encoding import EncodedCohort
from gatekeeper.evaluation.intervals import advantage, worst_of
from gatekeeper.evaluation.trial import NotApplicable


def linkability(view: View, alpha: float) -> Finding:
    """The share of members who are linked, minus the share of non-members."""
    cohort = view.cohort
    panel = cohort.cached(attack_targets.targets)
    estimates = {name: advantage(s, panel.member) for name, s in view.cached(successes).items()}
    worst = max(estimates, key=lambda name: estimates[name].value)
    return Finding(
        rule="linkability",
        **vars(worst_of(list(estimates.values()), alpha, no_risk=0)),
        patients=len(panel.member),
        sampled_rows=sampled_rows(cohort, panel),
        drivers=tuple(cohort.names[j] for j in splits(cohort)[worst][:3]),
        parts={name: estimate.value for name, estimate in estimates.items()},
    )


def successes(view: View) -> dict[str, np.ndarray]:
    """For each way to split a record, the share of each target patient's rows that are linked."""
    panel = view.cohort.cached(attack_targets.targets)
    return {name: panel.mean(linked(view, part)) for name, part in splits(view.cohort).items()}


def linked(view: View, part: list[int]) -> np.ndarray:
    """One row is the nearest for both parts exactly if their best scores add up to the whole's."""
    cohort = view.cohort
    targets = cohort.rows.levels[cohort.cached(attack_targets.targets).rows]
    rest = [j for j in range(len(cohort.scales)) if j not in part]
    apart = [
        nearest(
            cohort.cached(gower).only(side), targets[:, side], view.synthetic.levels[:, side], 1
        )
        for side in (part, rest)
    ]
    whole = view.cached(synthetic_neighbours)
    return apart[0].scores[:, 0] + apart[1].scores[:, 0] == whole.scores[:, 0]


def splits(cohort: EncodedCohort) -> dict[str, list[int]]:
    """Two equally telling halves and, if there are any, the quasi-identifiers against the rest."""
    if len(cohort.scales) < 2:
        raise NotApplicable("A single column has no two parts to link.")
    shares = [cohort.shares[j] for j in range(len(cohort.scales))]
    entropies = np.array([-(s[s > 0] * np.log(s[s > 0])).sum() for s in shares])
    telling = np.argsort(-entropies, kind="stable").tolist()
    splits = {"halves": [j for rank, j in enumerate(telling) if rank % 4 in (0, 3)]}
    quasi = [j for j in telling if cohort.scales[j].column.role == "quasi"]
    if 0 < len(quasi) < len(telling):
        splits["quasi_identifiers"] = quasi
    return splits
