"""How much riskier a candidate is than the others, as far as that is measured beyond noise.

The evidence is the gate's attacks. Each compares training patients with holdout patients and has an
interval. The privacy metrics have neither, and mostly reward a file for being unlike the real one.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

from gatekeeper.core.policy import Priorities
from gatekeeper.core.record import Candidate


class RiskScale(NamedTuple):
    harmless: float  # what a file gets that knows nothing of its training patients
    unit: float  # a difference that costs the whole weight of privacy


class _Risk(NamedTuple):
    value: float
    below: float  # how far its interval reaches on each side
    above: float


# Each unit is the room that the policy `public` leaves above a harmless file.
SCALES = {
    "membership": RiskScale(0.5, 0.05),
    "singling_out": RiskScale(0, 0.1),
    "linkability": RiskScale(0, 0.1),
    "inference": RiskScale(0, 0.1),
}


def extra_risks(
    candidates: Collection[Candidate], standing: Collection[str], priorities: Priorities
) -> dict[str, float]:
    """From 0 to 1 for each candidate: its largest proven excess over any that is `standing`.

    A rival that has not met the informed attacker looks safer than it is. It sets the standard for
    one that has only where privacy is preferred, and is then tested in its turn.
    """
    risks = {candidate.name: _risks(candidate) for candidate in candidates}

    def extra(own: Candidate) -> float:
        any_rival = own.provisional or priorities.prefer == "privacy"
        excesses = (
            _proven_excess(risk, risks[rival.name][rule]) / SCALES[rule].unit
            for rival in candidates
            if rival.name in standing and (any_rival or not rival.provisional)
            for rule, risk in risks[own.name].items()
            if rule in risks[rival.name]
        )
        return min(max([0.0, *excesses]), 1.0)

    return {candidate.name: extra(candidate) for candidate in candidates}


def _proven_excess(own: _Risk, rival: _Risk) -> float:
    """The lower bound of a difference, from the two intervals (Zou and Donner 2008)."""
    return own.value - rival.value - math.hypot(own.below, rival.above)


def _risks(candidate: Candidate) -> dict[str, _Risk]:
    """An estimate under the harmless level is luck, and sets no standard for the others."""
    return {
        f.rule: _Risk(max(f.value, SCALES[f.rule].harmless), f.value - f.lower, f.upper - f.value)
        for f in candidate.findings
        if f.rule in SCALES and f.lower is not None and f.value is not None and f.upper is not None
    }
