"""The loop from screening to a ranking, on a bench that answers from a table."""

import pytest

from gatekeeper.core.ranking import FEWEST_CANDIDATES
from gatekeeper.core.record import History
from gatekeeper.execution.tasks import Recipe
from gatekeeper.pipeline.selection import select
from tests.records import SCREENING, candidate, shipped_policy

QUALITIES = {"a": 0.95, "b": 0.8, "c": 0.6, "d": 0.4, "e": 0.2}
LEAK = {"singling_out": (0.5, 0.6, 0.7)}


class CandidateRunner:
    def __init__(self, qualities, leaking=()):
        self._qualities, self._leaking = qualities, leaking
        self.recipes = {n: Recipe(name=n, model="ctgan", title=n) for n in qualities}
        self.audited = []

    @property
    def candidates(self):
        return [self._candidate(name) for name in self._qualities]

    def audit(self, names):
        self.audited += names

    def _candidate(self, name):
        stage = "audited" if name in self.audited else "screened"
        leak = LEAK if name in self._leaking else {}
        return candidate(name, self._qualities[name], stage, **leak)


@pytest.fixture(autouse=True)
def screening(monkeypatch):
    monkeypatch.setattr("gatekeeper.pipeline.selection.SCREENING", tuple(SCREENING))


def ranked(runner, policy="controlled-research", measure_all=False):
    return select(runner, shipped_policy(policy), History(), 0, measure_all)


def test_a_trusted_shortcut_audits_only_its_first_choice():
    runner = CandidateRunner(QUALITIES)
    assert ranked(runner).method == "pc1" and runner.audited == ["a"]


def test_the_policy_says_which_end_is_wanted():
    runner = CandidateRunner(QUALITIES)
    assert ranked(runner, "public").method == "pc1" and runner.audited == ["e"]


def test_the_shortcut_goes_on_until_a_candidate_passes():
    runner = CandidateRunner(QUALITIES, leaking={"a", "b"})
    assert ranked(runner).method == "pc1" and runner.audited == ["a", "b", "c"]


def test_the_fallback_audits_everyone_still_standing():
    few = dict(list(QUALITIES.items())[: FEWEST_CANDIDATES - 1])
    runner = CandidateRunner(few)
    ranking = ranked(runner)
    assert (ranking.method, ranking.cause) == ("full", "too_few_candidates")
    assert runner.audited == list(few) == list(ranking.order)


def test_the_full_ranking_measures_every_candidate():
    runner = CandidateRunner(QUALITIES, leaking={"a"})
    assert ranked(runner, measure_all=True).cause == "requested"
    assert runner.audited == list(QUALITIES)
