"""Walking along many histories at once: along real ones to learn, and along new ones to draw."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gatekeeper.cohort.cohort import OWNER, PATIENT
from gatekeeper.synthesis.models.events.clock import Clock, fit_clock
from gatekeeper.synthesis.models.events.examples import Examples, Settings, bounded, reached_by
from gatekeeper.synthesis.models.events.fields import by_group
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
    succession: LabelModel  # the next event of a visit
    rows: tuple[RowModel | None, ...]  # by track
    longest: int  # events of one owner, the ends of visits included

    def draw(self, outlook: Outlook, owners: pd.DataFrame, rng: np.random.Generator) -> list[Drawn]:
        state, tracks = _start(self.tracks, outlook, owners, self.step), self.tracks
        drawn: dict[int, list[tuple[np.ndarray, ...]]] = defaultdict(list)
        active = np.arange(len(owners))
        for _ in range(self.longest):
            between = state.previous[active] == END
            active = active[~between | (state.begun[active] < outlook.visits[active])]
            if len(starting := active[state.previous[active] == END]):
                times = self.clock.next_times(state, starting, state.features(starting), rng)
                state.begin_visit(starting, times)
                active = active[~np.isnan(state.time[active])]
            if not len(active):
                break
            features = state.features(active)
            events = self.succession.draw(features, _after(state, active, tracks), rng)
            for place, rows in by_group(tracks.track_of[events]):
                if place >= 0 and (model := self.rows[place]):
                    who, kinds = active[rows], tracks.kind_of[events[rows]]
                    series = tracks.tracks[place].series[kinds]
                    known = Known(features[rows], kinds, state.recall(who, series))
                    values, scores = model.draw(known, rng)
                    tracks.tracks[place].note(state, who, kinds, values, scores)
                    drawn[place].append((who, state.time[who], kinds, values))
            state.note_events(active, events)
        nobody = np.zeros(0, int)
        return [
            Drawn(*map(np.concatenate, zip(*drawn[place], strict=True)))
            if drawn[place]
            else Drawn(nobody, nobody, nobody, np.zeros((0, len(track.coding.fields))))
            for place, track in enumerate(tracks.tracks)
        ]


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
    sampled = rng.random(patients.max() + 1) < settings.events / len(sequence)
    sequence = sequence[sampled[patients[sequence["owner"]]]]
    # Twice the length, so that a history may run over without being cut in mid-visit.
    sequence = sequence.assign(turn=sequence.groupby("owner").cumcount()).query(
        "turn < 2 * @longest"
    )
    who, when, what, row, turn = (
        sequence[name].to_numpy() for name in ("owner", "time", "event", "row", "turn")
    )
    learnt = bounded(patients[who], settings.smallest_cell, rng)

    state = _start(tracks, outlook, owners, step)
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
        steps.append((now[learnt[now]], state.features(noted), _after(state, noted, tracks)))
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
    ends, on_landmark = outlook.latest[who[items]], when[items] == outlook.landmark[who[items]]
    clock = fit_clock(when[items], last, left, ends, on_landmark, examples, settings)
    if tracks.interval:
        clock = replace(clock, least_gap=float(bool(tracks.interval.least)))
    items, features, after = _gathered(steps)
    examples = Examples(features, patients[who[items]])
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
    state = State(outlook, tracks.track_of, tracks.series, step)
    for track in tracks.tracks:
        track.recall_first_rows(state, owners)
    return state


def _after(state: State, owners: np.ndarray, tracks: Tracks) -> np.ndarray:
    """An event follows the one before it or, at the start of a visit, the last visit's first.

    A visit on the landmark starts in a way of its own.
    """
    previous, events = state.previous[owners], len(tracks.track_of)
    on_landmark = state.time[owners] == state.outlook.landmark[owners]
    return np.where(
        previous == END, events + np.where(on_landmark, events, state.opener[owners]), previous
    )


def _gathered(parts: list[tuple[np.ndarray, ...]]) -> list[np.ndarray]:
    gathered = [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
    parts.clear()
    return gathered
