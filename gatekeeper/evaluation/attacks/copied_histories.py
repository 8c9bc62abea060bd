"""Copied histories: a run of one real patient's rows under one synthetic id.

A patient's best run in the file is set against their best run among the other members. If the file
were just more patients, it would lead as often for a non-member as for a member, and as often as
one real patient leads the next. The leads are judged as those of copied records are.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gatekeeper.cohort.cohort import OWNER, PATIENT, Cohort, Layout
from gatekeeper.core.measurement import Finding
from gatekeeper.core.record import PlantedRuns
from gatekeeper.core.schema import Column
from gatekeeper.evaluation.attacks.chance import DEPTHS, Ranking, judged
from gatekeeper.evaluation.attacks.copies import JITTER
from gatekeeper.evaluation.attacks.history_alignment import Aligner, Coding
from gatekeeper.evaluation.attempt import finding_or_miss
from gatekeeper.evaluation.trial import Split, Trial
from gatekeeper.formats.frames import with_columns

_PLANTED_ROWS = 12
_FEWEST_PLANTED = 24  # patients, of whom the test needs about half
_DEPTHS = (10, 14, 19, 26, *DEPTHS)
_MARKS = 4


@dataclass(frozen=True, eq=False)
class _Search:
    """One real table, with each patient's two best runs among the other members."""

    coding: Coding
    aligner: Aligner
    natural: np.ndarray  # 2 × patients

    def leads(self, file: Cohort) -> np.ndarray:
        best = self.aligner.best(self.coding.events(file), self.natural.shape[1])
        return best[0] - self.natural[0]


def copied_histories(trial: Trial) -> Finding:
    """The share of members of whom a run is in the file, beyond what chance explains."""
    searches, member = trial.split.cached(_searches), ~trial.split.held_out
    files = [trial.synthetic, *filter(None, [trial.received])]
    leads = np.array([np.max([s.leads(file) for file in files], axis=0) for s in searches.values()])
    natural = np.max([search.natural[0] - search.natural[1] for search in searches.values()], 0)
    synthetic = leads.max(axis=0).clip(0)

    # Padding a file with noise must not excuse its copies, so it counts only as far as it matches.
    by_size = max(
        len(trial.synthetic.rows[name]) / max(member[search.aligner.real.patients].sum(), 1)
        for name, search in searches.items()
    )
    by_matches = (synthetic > 0).sum() / max((natural > 0).sum(), 1)
    exposure = float(min(by_size, max(by_matches, 1))) or 1

    found = judged([Ranking(synthetic, natural, member, exposure, _DEPTHS)])
    copied = np.argsort(-synthetic)[: int(np.ceil((found.value or 0) * member.sum()))]
    tables = pd.Series(np.array(list(searches))[leads[:, copied].argmax(axis=0)]).value_counts()
    parts = {"copied_histories": float(len(copied))}
    return found.model_copy(update={"drivers": tuple(tables.index[:3]), "parts": parts})


def planted_runs(split: Split, share: float) -> PlantedRuns | None:
    """Plant a run of this share of the members among meaningless rows, and look for it.

    Where such runs are no more like their sources than other real rows are, there is no leak to
    find. The rows are then given made-up measurements that tell them apart, and the record says so.
    None if too few members have a history for any test.
    """
    members, rng = split.members, np.random.default_rng(split.seed)
    counts = sum(members.counts(table.name) for table in members.history_tables)
    if len(holders := np.flatnonzero(counts)) < _FEWEST_PLANTED:
        return None
    chosen = rng.permutation(holders)[: max(round(share * len(holders)), _FEWEST_PLANTED)]
    flags = np.isin(np.arange(members.patient_count), chosen)

    def sought(real: Split) -> Finding:
        return finding_or_miss("copies", lambda: copied_histories(_planted(real, flags, rng)))

    found = sought(split)
    marked = found.lower == 0
    return PlantedRuns(marked=marked, finding=sought(_marked(split)) if marked else found)


def _searches(split: Split) -> dict[str, _Search]:
    searches, real, member = {}, split.cohort, ~split.held_out
    for table in (table for table in real.history_tables if len(real.rows[table.name])):
        coding = Coding(table, real, split.smallest_cell)
        aligner = Aligner(coding.events(real))
        natural = aligner.best(aligner.real.of(member), len(member), is_real=True)
        # For a short history the search may find no partner, and any chance run would then lead.
        usual = np.median(natural[0, np.unique(aligner.real.patients)])
        searches[table.name] = _Search(coding, aligner, np.maximum(natural, usual))
    return searches


def _planted(split: Split, chosen: np.ndarray, rng: np.random.Generator) -> Trial:
    members = split.members
    rows = {
        table.name: _with_runs(table, members.rows[table.name], chosen, rng)
        for table in members.history_tables
    }
    return Trial(split=split, synthetic=Cohort(members.tables, members.rows | rows))


def _with_runs(
    table: Layout, rows: pd.DataFrame, chosen: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    """Keep a jittered run of each chosen patient, and shuffle the other rows and their cells."""
    patients, each = rows[PATIENT].to_numpy(), rows.groupby(PATIENT)
    spare = np.maximum(each[OWNER].transform("size") - _PLANTED_ROWS + 1, 1)
    place = each.cumcount() - np.floor(rng.random(len(chosen))[patients] * spare)
    others = np.flatnonzero(~(chosen[patients] & place.between(0, _PLANTED_ROWS - 1)))
    kinds = pd.factorize(rows[table.kind])[0] if table.kind else np.zeros(len(rows), int)

    def shuffled(among: np.ndarray) -> np.ndarray:
        sources, mixed = np.arange(len(rows)), rng.permutation(others)
        targets = others[np.argsort(among[others], kind="stable")]
        sources[targets] = mixed[np.argsort(among[mixed], kind="stable")]
        return sources

    cells = {}
    for column in map(table.table_schema.column, table.varying):
        cells[column.name] = rows[column.name].to_numpy()[shuffled(kinds)]
        if column.type in ("integer", "number"):
            spread = rows[column.name].groupby(kinds).transform("std").fillna(0)
            cells[column.name] = rng.normal(cells[column.name], JITTER * spread)
    moved = shuffled(np.zeros(len(rows), int))
    owners = {name: rows[name].to_numpy()[moved] for name in (PATIENT, OWNER)}
    return with_columns(rows, cells | owners).sort_values(OWNER, ignore_index=True)


def _marked(split: Split) -> Split:
    rng, real = np.random.default_rng(split.seed), split.cohort
    marks = [Column(name=f" mark {number}", type="number") for number in range(_MARKS)]
    tables, rows = {table.name: table for table in real.tables}, dict(real.rows)
    for table in real.history_tables:
        schema, own = table.table_schema, real.rows[table.name]
        schema = schema.model_copy(update={"columns": (*schema.columns, *marks)})
        tables[table.name] = table.model_copy(update={"table_schema": schema})
        rows[table.name] = own.assign(**{mark.name: rng.normal(size=len(own)) for mark in marks})
    return replace(split, cohort=Cohort(tuple(tables.values()), rows))
