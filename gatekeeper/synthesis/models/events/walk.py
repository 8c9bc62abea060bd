"""Walking along many histories at once: along real ones to learn, and along new ones to draw."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gatekeeper.cohort.cohort import OWNER, PATIENT
from gatekeeper.cohort.linked.scope import is_first
from gatekeeper.synthesis.models.events.clock import Clock, fit_clock
from gatekeeper.synthesis.models.events.codes import CodeModel, fit_codes
from gatekeeper.synthesis.models.events.examples import (
    Examples,
    Settings,
    bounded,
    by_group,
    holders,
    reached_by,
)
from gatekeeper.synthesis.models.events.labels import LabelModel, fit_labels
from gatekeeper.synthesis.models.events.row_model import Known, RowModel, fit_rows
from gatekeeper.synthesis.models.events.state import END, WATCHED_EVENTS, Outlook, State
from gatekeeper.synthesis.models.events.tracks import Tracks


@dataclass(frozen=True, eq=False)
class Drawn:
    """One table's new rows."""

    owners: np.ndarray
    times: np.ndarray
    kinds: np.ndarray
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Walk:
    tracks: Tracks
    step: float
    clock: Clock
    succession: LabelModel | CodeModel  # the next event of a visit
    rows: tuple[RowModel | None, ...]  # by track
    longest: int  # events of one owner, the ends of visits included

    def draw(self, outlook: Outlook, owners: pd.DataFrame, rng: np.random.Generator) -> list[Drawn]:
        state, tracks = _start(self.tracks, outlook, owners, self.step), self.tracks
        drawn: dict[int, list[tuple[np.ndarray, ...]]] = defaultdict(list)
        active, taken = np.flatnonzero(is_first(outlook.lanes)), np.zeros(len(owners), int)
        while len(active):
            if len(starting := active[state.previous[active] == END]):
                times = self.clock.next_times(state, starting, state.features(starting), rng)
                state.begin_visit(starting, times)
            going = active[~np.isnan(state.time[active])]
            features = state.features(going)
            events = self._events(state, going, features, rng)
            for place, rows in by_group(tracks.track_of[events]):
                if place >= 0 and (model := self.rows[place]):
                    who, kinds = going[rows], tracks.kind_of[events[rows]]
                    recalled = state.recall(who, tracks.tracks[place].series[kinds])
                    values, scores = model.draw(Known(features[rows], kinds, recalled), rng)
                    tracks.tracks[place].note(state, who, kinds, values, scores)
                    drawn[place].append((who, state.time[who], kinds, values))
            state.note_events(going, events)
            taken[going] += 1
            done = (state.previous[active] == END) & (state.begun[active] >= outlook.visits[active])
            done |= np.isnan(state.time[active]) | (taken[active] >= self.longest)
            followed = outlook.lanes.take(active + 1, mode="wrap") == outlook.lanes[active]
            active = (active + done)[~done | (followed & (active + 1 < len(owners)))]
        nobody = np.zeros(0, int)
        return [
            Drawn(*map(np.concatenate, zip(*drawn[place], strict=True)))
            if drawn[place]
            else Drawn(nobody, nobody, nobody, np.zeros((0, len(track.coding.fields))))
            for place, track in enumerate(tracks.tracks)
        ]

    def _events(
        self, state: State, owners: np.ndarray, features: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        if isinstance(self.succession, CodeModel):
            return self.succession.draw(features, state.setting(owners), state.recency(owners), rng)
        return state.as_planned(owners, self.succession.draw(features, state.setting(owners), rng))


def fit_walk(
    tracks: Tracks,
    rows: list[pd.DataFrame],
    times: list[np.ndarray],
    step: float,
    outlook: Outlook,
    owners: pd.DataFrame,
    settings: Settings,
) -> Walk:
    """`times` are each table's, in steps from their owners' origins."""
    rng, patients = np.random.default_rng(settings.seed), owners[PATIENT].to_numpy()
    kinds = [track.kinds(frame) for track, frame in zip(tracks.tracks, rows, strict=True)]
    values = [t.coding.encode(f, t.times(f)) for t, f in zip(tracks.tracks, rows, strict=True)]
    scores = [t.coding.scores(v, k) for t, v, k in zip(tracks.tracks, values, kinds, strict=True)]
    sequence = _sequence(tracks, rows, times, kinds)
    lengths = np.bincount(sequence["owner"], minlength=len(owners))
    longest = int(reached_by(lengths, patients, settings.smallest_cell))
    shares = _shares(sequence["event"].to_numpy(), patients[sequence["owner"]], tracks, settings)
    sequence = sequence[settings.sampled(patients[sequence["owner"]])]
    # Twice the length, so that a history may run over without being cut in mid-visit.
    sequence = sequence[sequence.groupby("owner").cumcount() < 2 * longest]
    sequence = sequence.assign(turn=sequence.groupby(outlook.lanes[sequence["owner"]]).cumcount())
    who, when, what, row, turn = (
        sequence[name].to_numpy() for name in ("owner", "time", "event", "row", "turn")
    )
    learnt = bounded(patients[who], settings.smallest_cell, rng)

    state, many = _start(tracks, outlook, owners, step), tracks.have_many_kinds
    visits: list[tuple[np.ndarray, ...]] = []
    steps: list[tuple[np.ndarray, ...]] = []
    cells: dict[int, list[tuple[np.ndarray, ...]]] = defaultdict(list)
    for _, now in by_group(turn):
        opening = now[state.previous[who[now]] == END]
        noted = who[opening[learnt[opening]]]
        left = outlook.visits[noted] - state.begun[noted]
        visits.append((opening[learnt[opening]], state.features(noted), state.free[noted], left))
        state.begin_visit(who[opening], when[opening])
        noted = who[now[learnt[now]]]
        recency = state.recency(noted) if many else np.zeros((len(noted), 0))
        steps.append((now[learnt[now]], state.features(noted), state.setting(noted), recency))
        for place, part in by_group(tracks.track_of[what[now]]):
            if place >= 0:
                items = now[part]
                series = tracks.tracks[place].series[kinds[place][row[items]]]
                kept = learnt[items]
                cells[place].append((items[kept], state.recall(who[items[kept]], series[kept])))
                own = (part[place][row[items]] for part in (kinds, values, scores))
                tracks.tracks[place].note(state, who[items], *own)
        state.note_events(who[now], what[now])

    items, features, last, left = _gathered(visits)
    examples = Examples(features, patients[who[items]])
    limits = outlook.earliest[who[items]], outlook.latest[who[items]]
    on_landmark = when[items] == outlook.landmark[who[items]]
    clock = fit_clock(when[items], last, left, limits, on_landmark, examples, settings)
    if tracks.interval:
        clock = replace(clock, least_gap=float(bool(tracks.interval.least)))
    items, features, after, recency = _gathered(steps)
    examples = Examples(features, patients[who[items]])
    succession: LabelModel | CodeModel
    if many:
        possible = np.full((2 * len(shares) + 1, recency.shape[1]), True)
        possible[len(shares) :, END] = False  # a visit has at least one row
        succession = fit_codes(what[items], after, recency, examples, possible, shares, settings)
    else:
        succession = fit_labels(what[items], after, examples, settings, WATCHED_EVENTS + 1)
    places = np.empty(len(who), int)
    places[items] = np.arange(len(items))
    models: list[RowModel | None] = [None] * len(tracks.tracks)
    for place in cells:
        items, recalled = _gathered(cells[place])
        if len(items):
            known = Known(features[places[items]], kinds[place][row[items]], recalled)
            coding, own = tracks.tracks[place].coding, values[place][row[items]]
            models[place] = fit_rows(coding, own, known, patients[who[items]], settings)
    return Walk(tracks, step, clock, succession, tuple(models), 2 * longest)


def _shares(
    events: np.ndarray, patients: np.ndarray, tracks: Tracks, settings: Settings
) -> np.ndarray:
    """By event. One that too few patients have gets none."""
    size = len(tracks.track_of)
    common = holders(events, patients, size) >= settings.fewest_holders(patients)
    return np.bincount(events, minlength=size) * common / len(events)


def _sequence(
    tracks: Tracks, rows: list[pd.DataFrame], times: list[np.ndarray], kinds: list[np.ndarray]
) -> pd.DataFrame:
    """Every owner's events in order, the commoner first within a visit, and then its END."""
    events = pd.concat(
        pd.DataFrame(
            {"owner": frame[OWNER], "time": at, "event": track.events[kind], "row": range(len(at))}
        )
        for track, frame, at, kind in zip(tracks.tracks, rows, times, kinds, strict=True)
        if len(frame)
    )
    ends = events.drop_duplicates(["owner", "time"]).assign(event=END)
    sequence = pd.concat([events, ends], ignore_index=True)
    owner, time, event = (sequence[name].to_numpy() for name in ("owner", "time", "event"))
    return sequence.iloc[np.lexsort((event, event == END, time, owner))]


def _start(tracks: Tracks, outlook: Outlook, owners: pd.DataFrame, step: float) -> State:
    state = State(outlook, tracks.plan_of, tracks.series, step)
    for track in tracks.tracks:
        track.recall_first_rows(state, owners)
    return state


def _gathered(parts: list[tuple[np.ndarray, ...]]) -> list[np.ndarray]:
    gathered = [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
    parts.clear()
    return gathered
