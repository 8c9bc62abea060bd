"""How much riskier a candidate is than the others, as far as that is measured beyond noise.

The evidence is the gate's attacks. Each compares training patients with holdout patients and has an
interval. The privacy metrics have neither, and mostly reward a file for being unlike the real one.
"""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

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


def extra_risks(candidates: Iterable[Candidate], standing: Collection[str]) -> dict[str, float]:
    """From 0 to 1 for each candidate: its largest proven excess over any that is `standing`."""
    risks = {candidate.name: _risks(candidate) for candidate in candidates}
    rivals = [found for name, found in risks.items() if name in standing]

    def extra(own: dict[str, _Risk]) -> float:
        excesses = (
            _proven_excess(risk, rival[rule]) / SCALES[rule].unit
            for rule, risk in own.items()
            for rival in rivals
            if rule in rival
        )
        return min(max([0.0, *excesses]), 1.0)

    return {name: extra(own) for name, own in risks.items()}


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
