"""How large a cohort must be before the gate's confidence bounds can fit inside a policy."""

import math
from statistics import NormalDist

from gatekeeper.core.policy import Policy

HOLDOUT_SHARE = 0.2
# The tripwires look at the 30 most exposed patients, and a bound needs a few on each side.
FEWEST_ON_A_SIDE = 30
# Room for bad luck, in standard errors: the worst of a handful of attacks on a harmless file
# stays below this about nine times in ten.
_LUCK = 2.0
_UNREACHABLE = 1_000_000_000


def patients_needed(policy: Policy, alpha: float) -> int:
    """About how many patients, split 80/20, let a faithful and harmless file pass 9 times in 10."""
    margin = _margin(policy)
    if margin <= 0:
        return _UNREACHABLE
    balance = HOLDOUT_SHARE * (1 - HOLDOUT_SHARE)
    needed = ((NormalDist().inv_cdf(1 - alpha) + _LUCK) / margin) ** 2 / balance
    return round_up(max(needed, FEWEST_ON_A_SIDE / HOLDOUT_SHARE))


def can_pass(train_patients: int, holdout_patients: int, policy: Policy, alpha: float) -> bool:
    """Whether the bounds would fit if no attack did any better than a guess.

    A cohort that can pass, but is smaller than `patients_needed`, often will not.
    """
    if min(train_patients, holdout_patients) < FEWEST_ON_A_SIDE:
        return False
    spread = math.sqrt(1 / train_patients + 1 / holdout_patients)
    return NormalDist().inv_cdf(1 - alpha) * spread <= _margin(policy)


def round_up(patients: float) -> int:
    """To two significant figures, as befits a forecast."""
    step = 10 ** max(len(str(int(patients))) - 2, 0)
    return math.ceil(patients / step) * step


def _margin(policy: Policy) -> float:
    """The tightest limit's distance from no risk, in units of √(1/members + 1/non-members).

    In those units an AUC has a standard error of √(1/12) (Mann and Whitney 1947), and a
    difference of two success rates one of at most 1/2.
    """
    limits = policy.privacy
    rate = min(limits.singling_out.limit, limits.linkability.limit, limits.inference.limit)
    return min((limits.membership.limit - 0.5) * math.sqrt(12), rate * 2)
