"""Judging a file's matches with patients against how often real patients match each other.

If the file were just more patients, a synthetic row would be as likely as a real one to match a
given patient. So matches of both kinds are ranked together, most striking first, and copies are
proven when synthetic ones crowd the top. That needs about a dozen copies, where telling members
from non-members needs thirty. One is enough if it is far beyond anything that happens naturally.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gatekeeper.core.measurement import Finding
from gatekeeper.evaluation.intervals import advantage, odds_bounds

DEPTHS = (12, 16, 22, 30, 42, 60, 100, 200, 400)
DEEPEST_NEAR = 1_000  # no deeper than the search of a large cohort reaches
_FEWEST_MATCHES = 12
_ALPHA = 0.005  # at each depth, on top of a ranking's factors
_TIMES_NATURAL_FOR_ANYONE = 10  # this far above nature, a file has seen the non-members as well
_BLATANT_ALPHA = 3e-5  # nominal: real tails are heavier than exponential
_NEAR = 0.05  # a match is a near copy if it is as striking as this share of the natural ones


@dataclass(frozen=True, eq=False)
class Ranking:
    """By patient, how striking their best match is, or 0 for none. The patients may be a sample."""

    synthetic: np.ndarray
    natural: np.ndarray
    member: np.ndarray
    exposure: float  # how many synthetic matches to expect for each natural one
    depths: tuple[int, ...] = DEPTHS
    one_is_enough: bool = True  # for scores with a roughly exponential tail
    # How many times nature's matches members must have, since those come in pairs, and an honest
    # model sits a little closer to its training rows.
    times_natural: float = 2
    # And how many times the non-members': a model that crowds the typical patient matches them too.
    times_holdout: float = 3

    @cached_property
    def members(self) -> int:
        return max(int(self.member.sum()), 1)

    def proven(self) -> float:
        """Return a lower bound on the share of the members who are copied."""
        return max(self.blatant(), self._crowding()) / self.members

    def surplus(self) -> tuple[float, float]:
        """Return the share of the members matched beyond expectation: most likely, and at most.

        Deep in the ranking the difference is mostly noise, so the clearest depth is taken.
        """
        cuts = np.sort(self.synthetic[self.synthetic > 0])[::-1]
        cuts = cuts[cuts >= self.near_enough()]
        if not len(cuts):
            return 0, 0
        natural = len(self.natural) - np.searchsorted(np.sort(self.natural), cuts)
        hits = np.searchsorted(-cuts, -cuts, side="right")
        surplus, error = hits - self.exposure * natural, np.sqrt(hits + self.exposure**2 * natural)
        likely, most = max(surplus[np.argmax(surplus - error)], 0), (surplus + 3 * error).max()
        return likely / self.members, most / self.members

    def near_enough(self) -> float:
        depth = int(np.clip(_NEAR * len(self.natural), DEPTHS[3], DEEPEST_NEAR))
        return float(np.sort(self.natural)[-depth:][0])

    def blatant(self) -> int:
        """Count the matches that chance all but never gives: 2 to 3 times the best natural one.

        In an exponential tail the largest of n is about θ ln n, and each θ more is e times rarer.
        """
        if not self.one_is_enough or (self.natural > 0).sum() < _FEWEST_MATCHES:
            return 0
        steps = np.log(max(self.exposure, 1) / _BLATANT_ALPHA) / np.log(len(self.natural))
        return int((self.synthetic > self.natural.max() * (1 + steps)).sum())

    def _crowding(self) -> float:
        """A lower bound on the number of patients copied, from the top of the joint ranking."""
        held = self.synthetic > 0
        sides = self.synthetic[held & self.member], self.synthetic[held & ~self.member]
        scores = (*sides, self.natural[self.natural > 0])
        joint, share = np.sort(np.concatenate(scores))[::-1], self.members / len(self.member)
        proven = 0.0
        for cut in np.unique(joint[np.minimum(self.depths, len(joint)) - 1]) if len(joint) else ():
            inside, outside, natural = (int((side >= cut).sum()) for side in scores)
            tests = [(inside + outside, _TIMES_NATURAL_FOR_ANYONE * self.exposure)]
            if inside * (1 - share) >= self.times_holdout * outside * share:
                tests.append((inside, self.times_natural * self.exposure * share))
            for hits, allowed in tests:
                odds = odds_bounds(hits, natural, _ALPHA)[0]
                # A few rows can all be lucky, however few matches they should have had.
                if odds > allowed and hits >= _FEWEST_MATCHES / 2:
                    proven = max(proven, hits * (1 - allowed / odds))
        return proven


# An honest model of a coarse table follows the members' chance clusters a little. It may match this
# share of them more than of the others, or this share of its chance matches.
_HONEST_SHARE, _HONEST_EXCESS = 0.01, 0.05
# In standard errors: against non-members alone, or against them and natural twins together.
_ALONE, _WITH_NATURE, _NATURE = 3.5, 1.65, 3
_RAREST = (0.25, 0.5, 1)


@dataclass(frozen=True, eq=False)
class ExactMatches:
    """By patient, whether one row of theirs, drawn at random, is in the file and has a real twin.

    Where twins are common, copies cannot double the matches, as a `Ranking` asks. But they still
    match members more often than non-members, which a model that is merely good does not.
    """

    synthetic: np.ndarray
    natural: np.ndarray
    member: np.ndarray
    rarity: np.ndarray  # the share of the patients whose row is rarer
    size: float  # the file's rows for each real one

    def proven(self) -> float:
        """Return a lower bound on the share of the members who are copied."""
        return max(share * self._excess(self.rarity < share) for share in _RAREST)

    def surplus(self) -> tuple[float, float]:
        """Return the share of the members matched beyond expectation: most likely, and at most."""
        if self.member.all() or not self.member.any():
            return 0, 0
        found = advantage(self.synthetic, self.member)
        unmatched = max(1 - self.synthetic[~self.member].mean(), 1e-9)
        likely = found.value / unmatched if self.proven() else 0
        return likely, (max(found.value, 0) + 3 * found.error) / unmatched

    def _excess(self, among: np.ndarray) -> float:
        sides = [self.synthetic[among & side] for side in (self.member, ~self.member)]
        twins = self.natural[among]
        if min(map(len, sides)) < _FEWEST_MATCHES or twins.mean() > 0.5:
            return 0
        inside, outside = (side.mean() for side in sides)
        # Each side gains a success and a failure, and natural twins come in pairs.
        own, theirs = (np.append(side, [0, 1]).var() / len(side) for side in sides)
        by_nature, natures = 1 - (1 - twins.mean()) ** self.size, 2 * twins.var() / len(twins)
        error, natures_error = np.sqrt([own + theirs, own + self.size**2 * natures])
        honest = max(_HONEST_SHARE, _HONEST_EXCESS * outside)
        together = min(
            inside - outside - _WITH_NATURE * error, inside - by_nature - _NATURE * natures_error
        )
        return max(max(inside - outside - _ALONE * error, together) - honest, 0)


Test = Ranking | ExactMatches


def judged(tests: Sequence[Test]) -> Finding:
    """Return the share of the members who are copied, beyond what chance explains."""
    member = tests[0].member
    members = max(member.sum(), 1)
    proven = max(test.proven() for test in tests)
    likely, most = np.max([test.surplus() for test in tests], axis=0)
    estimate = max(proven, likely) if proven else 0
    # The tests stop at a few hundred matches. A surplus is surely real beyond its counting noise.
    noise = 3 / np.sqrt(min(len(test.member) for test in tests)) * len(member) / members
    surely = max(proven, estimate - noise)
    lower, value, upper = np.minimum(
        [surely, estimate, max(most, estimate, _FEWEST_MATCHES / members)], 1
    )
    return Finding(rule="copies", value=value, lower=lower, upper=upper, patients=len(member))
