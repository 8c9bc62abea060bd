"""The loop from screening to a ranking, with a runner and a rehearser that answer from a table."""

from types import SimpleNamespace

import pytest

from gatekeeper.core.record import History
from gatekeeper.core.rules import rule_set
from gatekeeper.pipeline.selection import Selection
from gatekeeper.selection.ranking import FEWEST_CANDIDATES
from gatekeeper.synthesis.recipe import Recipe
from tests.records import SCREENING, candidate, shipped_policy

QUALITIES = {"a": 0.95, "b": 0.8, "c": 0.6, "d": 0.4, "e": 0.2}
LEAK = {"singling_out": (0.5, 0.6, 0.7)}
UNDECIDED = {"membership": (0.5, 0.55, 0.7)}


class Table:
    """`late` ones leak only to the informed attacker, and `undecided` ones need rehearsals."""

    cut_short, can_narrow = (), True

    def aim(self, candidate):
        return 0.58

    cohort = SimpleNamespace(train_rows=800, tables=())

    def __init__(self, qualities, leaking=(), late=(), undecided=()):
        self._qualities, self._leaking = qualities, leaking
        self._late, self._undecided = late, undecided
        self.recipes = {n: Recipe(name=n, model="ctgan", title=n) for n in qualities}
        self.audited, self.tested, self.trained = [], [], []

    @property
    def candidates(self):
        return [self._candidate(name) for name in self._qualities]

    def make(self, recipes):
        self.trained += [recipe.name for recipe in recipes]

    def audit(self, names):
        self.audited += names

    def test(self, name):
        self.tested.append(name)

    def _candidate(self, name):
        stage, tested = "audited" if name in self.audited else "screened", name in self.tested
        found = LEAK if name in self._leaking or (tested and name in self._late) else {}
        found = UNDECIDED if name in self._undecided and not tested else found
        made = candidate(name, self._qualities[name], stage, **found)
        return made.model_copy(update={"provisional": not tested})


@pytest.fixture(autouse=True)
def screening(monkeypatch):
    monkeypatch.setattr("gatekeeper.pipeline.selection.SCREENING", tuple(SCREENING))


def ranked(table, measure_all=False, racing=()):
    policy = shipped_policy("controlled-research")
    in_race = {name: table.recipes[name] for name in racing}
    rules = rule_set(unasked=["estimates"])
    return Selection(table, table, policy, History(), rules, 0, measure_all, in_race).run()


def test_a_trusted_shortcut_audits_only_its_first_choice():
    table = Table(QUALITIES)
    assert ranked(table).method == "pc1" and table.audited == table.tested == ["a"]


def test_the_shortcut_goes_on_until_a_candidate_passes():
    table = Table(QUALITIES, leaking={"a"}, late={"b"})
    assert ranked(table).method == "pc1" and table.audited == ["a", "b", "c"]
    assert table.tested == ["b", "c"]


def test_the_fallback_audits_everyone_still_standing_and_rehearses_the_best():
    few = dict(list(QUALITIES.items())[: FEWEST_CANDIDATES - 1])
    table = Table(few)
    ranking = ranked(table)
    assert (ranking.method, ranking.cause) == ("full", "too_few_candidates")
    assert table.audited == list(few) == list(ranking.order) and table.tested == ["a"]


def test_the_full_ranking_measures_every_candidate():
    table = Table(QUALITIES, leaking={"a"})
    assert ranked(table, measure_all=True).cause == "requested"
    assert table.audited == list(QUALITIES)


@pytest.mark.parametrize(("can_narrow", "tested"), [(True, "a"), (False, "b")])
def test_an_undecided_candidate_stands_while_rehearsals_can_decide_it(can_narrow, tested):
    table = Table(QUALITIES, undecided={"a"})
    table.can_narrow = can_narrow
    ranked(table)
    assert table.tested == [tested]


def test_only_those_who_can_still_win_are_trained_further():
    table = Table(QUALITIES | {"b": 0.94})
    ranked(table, racing="bcd")
    assert table.trained == ["b"]


def test_the_race_resumes_when_the_leader_fails():
    table = Table(QUALITIES, late={"a"})
    ranked(table, racing="bcd")
    assert table.trained == ["b", "c"] and table.tested == ["a", "b"]
