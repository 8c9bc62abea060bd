"""What today's cohort has in common with one earlier run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from gatekeeper.core.request import MAIN_TABLE
from gatekeeper.ledger import hashes, snapshot
from gatekeeper.ledger.census import exceeds, twin_rate
from gatekeeper.ledger.entries import Marks, Run
from gatekeeper.ledger.hashes import NOBODY
from gatekeeper.ledger.ids import Ids
from gatekeeper.ledger.members import Members
from gatekeeper.ledger.pairing import Pairing
from gatekeeper.ledger.run_folders import columns_of
from gatekeeper.ledger.snapshot import Cells, plain
from gatekeeper.ledger.store import Ledger


@dataclass(frozen=True, eq=False)
class Overlap:
    """Arrays have one entry for each of today's patients, numbered as in `Ids`."""

    known: np.ndarray  # whether the run had this patient
    partners: np.ndarray  # their place in its list; NOBODY too where an older entry cannot say
    held_out: np.ndarray | None  # None for an audit
    changed: np.ndarray
    comparable: bool  # a patient in common would have been noticed, even under another id
    sure: bool  # the values bear the match out
    same_ids: bool
    # From today's table and column to the run's.
    columns: dict[tuple[str, str], tuple[str, str]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Today:
    members: Members
    ids: Ids
    tables: Sequence[Cells]


def overlap(ledger: Ledger, run: Run, today: Today) -> Overlap:
    marks = run.facts.marks
    if marks and marks.snapshot:
        return _by_snapshot(ledger, run, marks, today)
    return _by_lists(ledger, run, today)


def _by_snapshot(ledger: Ledger, run: Run, marks: Marks, today: Today) -> Overlap:
    assert marks.snapshot
    ids = today.ids.equal(ledger, run)
    pairing = Pairing(today.tables, snapshot.stored(ledger, marks.snapshot), ids.partners)
    pairing.pair_on_evidence()
    shown = pairing.partners != NOBODY
    renumbered = 2 * (pairing.partners != ids.partners)[shown].sum() > shown.sum()
    if not (ids.running and renumbered) and today.ids.may_be_same_people(ledger, run, ids):
        pairing.pair_equal_ids()
    without_id = None in (marks.id_column, today.members.id_column)
    if without_id and not shown.any() and not pairing.tells_patients_apart:
        pairing.pair_equal_records()
    known, held_out = pairing.partners != NOBODY, None
    if marks.held_out:
        listed = hashes.stored(ledger, run.facts.cohort)
        held_out = hashes.held_by(ledger, marks.held_out, listed)[pairing.partners]
    return Overlap(
        known=known,
        partners=pairing.partners,
        held_out=held_out,
        changed=pairing.changed(today.members.released) if known.any() else known,
        comparable=pairing.tells_patients_apart,
        sure=bool(shown.any() and np.array_equal(shown, known)),
        same_ids=not renumbered,
        columns={
            (link.aligner.ours.name, our): (link.aligner.theirs.name, their)
            for link in pairing.links
            for our, their in link.with_names().items()
        },
    )


def _by_lists(ledger: Ledger, run: Run, today: Today) -> Overlap:
    """Read an entry without a snapshot. It lists ids, and rows under their columns' names."""
    members, marks, patients = today.members, run.facts.marks, today.ids.row_patients
    ids, main = today.ids.equal(ledger, run), today.tables[0]
    same_ids = (ids.partners != NOBODY) & today.ids.may_be_same_people(ledger, run, ids)
    known, known_as = same_ids.copy(), ids.keys.copy()
    changed, comparable = np.ones(len(known), bool), False
    columns: dict[tuple[str, str], tuple[str, str]] = {}
    for listing in _listings(run, members):
        hit = hashes.held_by(ledger, listing.digest, hashes.hash_each(ledger.secret, listing.keys))
        cells = [main.columns[name] for name in listing.names.values() if name in main.columns]
        twins = twin_rate(cells) * listing.count if cells else 1
        comparable |= twins < 0.5
        whole = hit.sum() == max(len(hit), listing.count)
        shown = whole or exceeds(hit.sum(), twins * len(hit)) or _follows(hit, same_ids[patients])
        if shown and not columns:
            changed = np.bincount(patients, ~hit, len(known)) > 0
            columns = {(MAIN_TABLE, a): (MAIN_TABLE, b) for b, a in listing.names.items()}
        left = ~known[patients]
        if whole or listing.in_doubt or exceeds((hit & left).sum(), twins * left.sum()):
            rows = np.flatnonzero(hit & left)
            rows = rows[np.unique(patients[rows], return_index=True)[1]]
            rows = rows[: run.facts.patients - known.sum()]
            known[patients[rows]], known_as[patients[rows]] = True, listing.keys[rows]
    if marks is None:
        held_out = members.split(known_as, ledger.secret)
    elif marks.held_out:
        held_out = hashes.held_by(ledger, marks.held_out, hashes.hash_each(ledger.secret, known_as))
    else:
        held_out = None
    partners = np.where(same_ids, ids.partners, NOBODY)
    sure, by_id = bool(columns), bool(2 * same_ids.sum() > known.sum())
    return Overlap(known, partners, held_out, changed & known, comparable, sure, by_id, columns)


def _follows(equal_rows: np.ndarray, equal_ids: np.ndarray) -> bool:
    """Whether nearly all who have an id of the run have one of its rows, and few others do."""
    if equal_ids.all() or not equal_ids.any():
        return False
    return bool(equal_rows[equal_ids].mean() > 0.9 > 0.5 > equal_rows[~equal_ids].mean())


@dataclass(frozen=True, eq=False)
class _Listing:
    digest: str
    count: int
    names: dict[str, str]  # from the entry's to today's
    keys: np.ndarray  # of today's rows
    in_doubt: bool  # without an id, nothing speaks against a single equal row


def _listings(run: Run, members: Members) -> Iterator[_Listing]:
    marks = run.facts.marks
    id_column, columns = (marks.id_column, marks.columns) if marks else columns_of(run)
    names = _names_today(columns or (), members.columns)
    row_sets = marks.rows if marks else ()
    usable = [each for each in row_sets if names.keys() >= set(each.columns)]
    for each in usable:
        own = {name: names[name] for name in each.columns}
        in_doubt = each is row_sets[0] and None in (id_column, members.id_column)
        yield _Listing(each.hashes, each.count, own, members.row_keys(own), in_doubt)
    if id_column is None and not (usable and usable[0] is row_sets[0]):
        own = names if columns and len(names) == len(columns) else {n: n for n in members.columns}
        keys = members.whole_rows(list(own.values()))
        yield _Listing(run.facts.cohort, run.facts.patients, own, keys, in_doubt=True)


def _names_today(then: Sequence[str], today: Sequence[str]) -> dict[str, str]:
    """Find each column by its name in any spelling or, in a table as wide as then, by its place."""
    spelled = {plain(name): name for name in today} | {name: name for name in today}
    found = {name: now for name in then if (now := spelled.get(name) or spelled.get(plain(name)))}
    in_place = dict(zip(then, today, strict=True)) if len(then) == len(today) else {}
    return {name: now for name, now in in_place.items() if now not in found.values()} | found
