"""All timelines of a cohort, from the patient down: first the stays, then what happens in them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from gatekeeper.cohort.cohort import OWNER, PATIENT, Cohort, Layout
from gatekeeper.cohort.linked.scope import Scope
from gatekeeper.core.history_rules import NotEmpty, Step
from gatekeeper.core.request import MAIN_TABLE
from gatekeeper.core.schema import Column
from gatekeeper.synthesis.models.events.codes import FEW_KINDS, CodeModel, profile_loadings
from gatekeeper.synthesis.models.events.examples import Settings
from gatekeeper.synthesis.models.events.timeline import Domains, Timeline, fit_timeline, limit_names

# Makes these tables' new rows fit for release, before any other table builds on them.
Settle = Callable[[Cohort, list[Layout]], Cohort]

_NOTED_KINDS, _NOTED_PROFILE = 6, 4
_TRIAL = 2000  # patients
_CORRECTIONS = (1, 0.6)  # of what each trial misses. Less of the second, which is half luck.


@dataclass(frozen=True, eq=False)
class _Digest:
    """What later tables are told of one table's rows: weighted counts of its kinds."""

    table: Layout
    kinds: pd.Index
    weights: np.ndarray  # kinds × figures; of many kinds, a profile of which ones occur

    def of(self, rows: pd.DataFrame, by: str, size: int) -> np.ndarray:
        """For each owner or each patient, the number of rows and then the figures."""
        groups = rows[by].to_numpy(dtype=int)
        kinds = self.kinds.get_indexer(rows[self.table.kind]) if self.table.kind else groups * 0 - 1
        at = (groups[kinds >= 0], kinds[kinds >= 0])
        counts = csr_matrix((np.ones(len(at[0])), at), shape=(size, len(self.kinds)))
        figures = (counts.sign() if len(self.kinds) > FEW_KINDS else counts) @ self.weights
        return np.column_stack([np.bincount(groups, minlength=size), figures]).astype(float)


def _digest(table: Layout, rows: pd.DataFrame, cell: int) -> _Digest:
    kinds = rows[table.kind].value_counts().index if table.kind else pd.Index([])
    if len(kinds) <= FEW_KINDS:
        return _Digest(table, kinds, np.eye(len(kinds))[:, :_NOTED_KINDS])
    rows = rows.dropna(subset=table.kind)
    codes, patients = kinds.get_indexer(rows[table.kind]), rows[PATIENT].to_numpy()
    return _Digest(
        table, kinds, profile_loadings(codes, patients, len(kinds), _NOTED_PROFILE, cell)
    )


@dataclass(frozen=True, eq=False)
class _Stage:
    tables: list[Layout]
    earlier: list[_Digest]
    timeline: Timeline | None


@dataclass(frozen=True, eq=False)
class EventModel:
    empty: Cohort
    stages: tuple[_Stage, ...]

    def draw(self, patients: pd.DataFrame, settle: Settle, seed: int) -> Cohort:
        """A history for each row of a synthetic patient table."""
        rng, numbers = np.random.default_rng(seed), np.arange(len(patients))
        firsts = patients.reset_index(drop=True).assign(**{PATIENT: numbers, OWNER: numbers})
        made = Cohort(self.empty.tables, self.empty.rows | {MAIN_TABLE: firsts})
        for stage in self.stages:
            if stage.timeline:
                owners, _ = _owners(made, stage.tables, stage.earlier)
                for name, rows in stage.timeline.draw(owners, rng).items():
                    if len(rows):
                        if name == MAIN_TABLE:
                            rows = pd.concat([firsts, rows]).sort_values(OWNER, kind="stable")
                        made.rows[name] = rows[self.empty.rows[name].columns].reset_index(drop=True)
            made = settle(made, stage.tables)
        return made

    def correct(self, real: Cohort, settle: Settle, seed: int) -> None:
        """Draw histories for some real patients, and correct how common each code is."""
        walks = (stage.timeline.walk for stage in self.stages if stage.timeline)
        models = {
            w.tracks.tracks[0]: w.succession for w in walks if isinstance(w.succession, CodeModel)
        }
        for turn, weight in enumerate(_CORRECTIONS if models else ()):
            records = real.records.sample(min(_TRIAL, real.patient_count), random_state=turn)
            trial = self.draw(records, settle, seed + turn)
            share = len(records) / real.patient_count
            for track, model in models.items():
                wanted, drawn = (track.counts(c.rows[track.table.name]) for c in (real, trial))
                model.correct(wanted * share, drawn, len(records), weight)


def fit_events(real: Cohort, domains: Domains, settle: Settle, settings: Settings) -> EventModel:
    """`real` has been cleaned. A patient's first row of the main table is not an event."""
    later = real.rows | {MAIN_TABLE: real.rows[MAIN_TABLE].drop(index=real.first_rows)}
    stages: list[_Stage] = []
    earlier: list[_Digest] = []
    for tables in _timelines(real):
        owners, given = _owners(real, tables, earlier)
        rows = [later[table.name].reset_index(drop=True) for table in tables]
        rows = [
            frame.dropna(subset=table.time).reset_index(drop=True) if table.time else frame
            for table, frame in zip(tables, rows, strict=True)
        ]
        timeline = fit_timeline(tables, rows, owners, given, domains, settings)
        stages.append(_Stage(tables, earlier, timeline))
        cell = settings.smallest_cell
        earlier = [*earlier, *(_digest(table, real.rows[table.name], cell) for table in tables)]
    empty = {name: rows.iloc[:0].copy() for name, rows in real.rows.items()}
    model = EventModel(Cohort(real.tables, empty), tuple(stages))
    model.correct(real, settle, settings.seed + 1)
    return model


def _timelines(real: Cohort) -> list[list[Layout]]:
    """Tables share a timeline if they have the same owners, and dates or else numbers as times.

    One has its own if it has many kinds of row, if it bounds another table, or if its rules say
    when or whether it has a row.
    """
    timelines: dict[object, list[Layout]] = {}
    bounding = {name for table in real.tables for name in table.needs - {table.owner, MAIN_TABLE}}
    for table in real.history_tables:
        rules, size = table.history_rules, len(real.rows[table.name])
        outnumbered = any(
            len(real.rows[t.name]) > size for t in real.tables if t.owner == table.owner
        )
        required = outnumbered and any(isinstance(rule, NotEmpty) for rule in rules)
        spaced = any(isinstance(rule, Step) and rule.column == table.time for rule in rules)
        many = table.kind and real.rows[table.name][table.kind].nunique() > FEW_KINDS
        if table.time and not (many or table.name in bounding or required or spaced):
            is_dated = table.table_schema.column(table.time).is_temporal
            timelines.setdefault((table.owner, is_dated), []).append(table)
        else:
            timelines[table.name] = [table]
    waiting, ordered, drawn = list(timelines.values()), [], {MAIN_TABLE}
    while waiting:  # in the request's order, as far as their needs allow
        ordered.append(next(ts for ts in waiting if all(t.needs <= drawn for t in ts)))
        waiting.remove(ordered[-1])
        drawn |= {table.name for table in ordered[-1]}
    return ordered


def _owners(
    cohort: Cohort, tables: list[Layout], earlier: list[_Digest]
) -> tuple[pd.DataFrame, list[Column]]:
    """The owners' rows with all that is known of them, and the columns to learn from."""
    scope, owner = Scope(cohort, tables[0]), tables[0].owner
    columns = {c.name: c for table in scope.ancestors[::-1] for c in table.table_schema.columns}
    known, limits = [], dict[str, np.ndarray]()
    for digest in earlier:
        rows, is_sibling = cohort.rows[digest.table.name], digest.table.owner == owner
        if is_sibling:
            known += list(digest.of(rows, OWNER, len(scope.owner_patients)).T)
        if (owner or not is_sibling) and (
            len(digest.kinds) > FEW_KINDS or digest.table.name == owner
        ):
            known += list(digest.of(rows, PATIENT, cohort.patient_count)[scope.owner_patients].T)
    if owner and (above := Scope(cohort, cohort.table(owner))).table.time:
        # Such as a stay's place among the patient's, the time since the last, and the age then.
        times = pd.Series(above.numbers(above.table.time))
        each = times.groupby(above.owners)
        known += [each.cumcount(), each.diff(), times - above.time_limits()[0][above.owners]]
    for table in tables:
        low, high = Scope(cohort, table).time_limits()
        limits |= dict(zip(limit_names(table), (low, high), strict=True))
        if not any(f"{table.name}." in (r.after or str(r.until)) for r in table.time_bounds):
            known.append(high - low)
    figures = {f" figure {n}": np.asarray(values, np.float64) for n, values in enumerate(known)}
    owners = pd.concat([cohort.owners(owner), pd.DataFrame(figures | limits)], axis=1)
    return owners, [*columns.values(), *(Column(name=name, type="number") for name in figures)]
