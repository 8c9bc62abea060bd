"""How large a cohort must be before the gate's confidence bounds can fit inside a policy."""

import math
from statistics import NormalDist

from gatekeeper.core.policy import Policy

HOLDOUT_SHARE = 0.2
FOLDS = 5  # rehearsals in a round, each with another fifth held out
MOST_ROUNDS = 8
_CHEAP_PATIENTS = 2800  # a smaller cohort gets as many rounds as one of this size would cost
# Rehearsals share patients and references, so their mean errs by more than independent ones would.
SHARED_ERROR = 1.2
# The alarms look at the 30 most exposed patients, and a bound needs a few on each side.
FEWEST_ON_A_SIDE = 30
# Room for bad luck, in standard errors: the worst of a handful of attacks on a harmless file
# stays below this about nine times in ten.
_LUCK = 2.0
# What a useful model gives away even when fully regularised: its AUC above 0.5, times √patients.
_OWN_RISK = 0.65
_WIDTH = 0.3  # of the room under a limit, what rehearsals aim to leave to the interval
# The standard error of the predictive lift kept, times √patients, where the real AUC is about 0.85.
_LIFT_ERROR = 0.95
_UNREACHABLE = 1_000_000_000


def patients_needed(policy: Policy, alpha: float, rehearsed: bool = True) -> int:
    """About how many patients let a useful, well regularised file pass 9 times in 10.

    An outside file has no recipe, so it is not `rehearsed`.
    """
    margin, lift_margin = _margin(policy), 1 - policy.usefulness.lift_kept.limit
    if min(margin, lift_margin) <= 0:
        return _UNREACHABLE
    z = NormalDist().inv_cdf(1 - alpha)
    balance = HOLDOUT_SHARE * (1 - HOLDOUT_SHARE)
    noise = (z + _LUCK) * _narrowing(rehearsed) / math.sqrt(balance)
    own_risk = _OWN_RISK * rehearsed + noise / math.sqrt(12)
    for_attacks = max(noise / margin, own_risk / (policy.privacy.membership.limit - 0.5)) ** 2
    for_lift = ((z + NormalDist().inv_cdf(0.9)) * _LIFT_ERROR / lift_margin) ** 2
    return round_up(max(for_attacks, for_lift, FEWEST_ON_A_SIDE / HOLDOUT_SHARE))


def can_pass(
    train_patients: int, holdout_patients: int, policy: Policy, alpha: float, rehearsed: bool = True
) -> bool:
    """Whether the bounds would fit if no attack did any better than a guess.

    A cohort that can pass, but is smaller than `patients_needed`, often will not.
    """
    if min(train_patients, holdout_patients) < FEWEST_ON_A_SIDE:
        return False
    spread = math.sqrt(1 / train_patients + 1 / holdout_patients) * _narrowing(rehearsed)
    return NormalDist().inv_cdf(1 - alpha) * spread <= _margin(policy)


def rounds_needed(patients: int, policy: Policy, alpha: float, borrowed: int = 0) -> int:
    """Set by the cohort's size alone: going on until a bound fits would flatter it.

    An extension's model is fitted on `borrowed` synthetic patients too, so its rounds cost more.
    """
    allowed = max(_WIDTH * _margin(policy) / math.sqrt(12), 1e-9)
    rounds = math.ceil((membership_reach(patients, 1, alpha) / allowed) ** 2)
    return min(max(rounds, _CHEAP_PATIENTS // (patients + borrowed)), MOST_ROUNDS)


def membership_reach(patients: int, rounds: int, alpha: float) -> float:
    """About how far above its estimate an AUC's upper bound lies after so many rounds."""
    error = math.sqrt(1 / (12 * patients * HOLDOUT_SHARE * (1 - HOLDOUT_SHARE) * FOLDS * rounds))
    return NormalDist().inv_cdf(1 - alpha) * SHARED_ERROR * error


def holdout_reach(patients: int, alpha: float) -> float:
    """About how far above its estimate an AUC's upper bound lies on one holdout."""
    return membership_reach(patients, 1, alpha) * math.sqrt(FOLDS) / SHARED_ERROR


def round_up(patients: float) -> int:
    """To two significant figures, as befits a forecast."""
    step = 10 ** max(len(str(int(patients))) - 2, 0)
    return math.ceil(patients / step) * step


def _narrowing(rehearsed: bool) -> float:
    return SHARED_ERROR / math.sqrt(FOLDS * MOST_ROUNDS) if rehearsed else 1


def _margin(policy: Policy) -> float:
    """The tightest limit's distance from no risk, in units of √(1/members + 1/non-members).

    In those units an AUC has a standard error of √(1/12) (Mann and Whitney 1947), and a
    difference of two success rates one of at most 1/2.
    """
    limits = policy.privacy
    rate = min(limits.singling_out.limit, limits.linkability.limit, limits.inference.limit)
    return min((limits.membership.limit - 0.5) * math.sqrt(12), rate * 2)
