"""Draws the fields one after another, each given those before it.

A field's codes or segments are put in order and halved again and again. Each halving is one
yes-or-no choice, so the cost grows with the logarithm of the number of values.
"""

from dataclasses import dataclass

import numpy as np

from gatekeeper.synthesis.models.boosted.choice import fit_line, toss, tree_odds
from gatekeeper.synthesis.models.boosted.settings import Settings, settings_for
from gatekeeper.synthesis.models.boosted.trend import fit_trend, order_by_likeness, upper_log_odds
from gatekeeper.synthesis.models.encoding.scale import cuts_of, score_at, segment_of
from gatekeeper.synthesis.models.encoding.table import MANY_LABELS, Encoded, Field, encoded_model
from gatekeeper.synthesis.models.job import Job

_LINEAR_LABELS = 16  # a field's commonest labels get a term in the linear part


@dataclass(frozen=True, eq=False)
class _Known:
    """The fields drawn so far, as the trees and the linear part each need them."""

    features: np.ndarray
    design: np.ndarray
    categorical: tuple[int, ...] = ()

    @staticmethod
    def nothing(rows: int) -> "_Known":
        return _Known(np.empty((rows, 0), np.float32), np.empty((rows, 0), np.float32))

    def rows(self, kept: np.ndarray) -> "_Known":
        if kept.all():
            return self
        return _Known(self.features[kept], self.design[kept], self.categorical)

    def plus(self, field: Field, values: np.ndarray) -> "_Known":
        categorical = self.categorical
        if field.scale is not None:
            features = [field.scale.untied(values)]
            terms = np.nan_to_num(features[0])[:, None]
        else:
            # A code list is given twice: as labels, and as positions for ranges of related codes.
            features = [values, values] if field.size > MANY_LABELS else [values]
            if field.size > 2:
                categorical += (self.features.shape[1],)
            common = np.argsort(-np.diff(field.cuts), kind="stable")[:_LINEAR_LABELS]
            terms = 2 * (values[:, None] == common[int(field.size == 2) :])
        return _Known(
            np.hstack([self.features, np.column_stack(features)], dtype=np.float32),
            np.hstack([self.design, terms], dtype=np.float32),
            categorical,
        )


@encoded_model
def generate(encoded: Encoded, rows: int, job: Job, rng: np.random.Generator) -> np.ndarray:
    settings = settings_for(job, encoded.patients)
    encoded = encoded.at_most(settings.fitted_rows)
    drawn = np.zeros((rows, len(encoded.fields)))
    real, new = _Known.nothing(len(encoded.matrix)), _Known.nothing(rows)
    for index in _order(encoded.fields):
        field, values = encoded.fields[index], encoded.matrix[:, index]
        present = ~np.isnan(values)
        wanted = (
            np.full(rows, True)
            if field.missing_field is None
            else drawn[:, field.missing_field] == 0
        )
        drawn[wanted, index] = _draw_field(
            field,
            values[present],
            encoded.patients[present],
            real.rows(present),
            new.rows(wanted),
            settings.for_target() if field.is_target else settings,
            rng,
        )
        real = real.plus(field, values)
        new = new.plus(field, np.where(wanted, drawn[:, index], np.nan))
    return drawn


def _order(fields: tuple[Field, ...]) -> list[int]:
    """The most varied first and the outcomes last, with whether a number is missing just before it.

    A link between two fields is then learnt by the one that needs fewer choices, each of which
    has more patients behind it. Among the outcomes it is the other way round: an event is drawn
    and then its time, so the two are one outcome, and the event's risk is learnt without the time.
    """
    shares = [np.diff(field.cuts) for field in fields]
    entropy = [-np.sum(share * np.log(share)) for share in shares]
    missing = {field.missing_field for field in fields}
    places = [
        (field.is_target, varied if field.is_target else -varied)
        for field, varied in zip(fields, entropy, strict=True)
    ]
    ranked = sorted(range(len(fields)), key=places.__getitem__)
    pairs = [(fields[index].missing_field, index) for index in ranked if index not in missing]
    return [index for pair in pairs for index in pair if index is not None]


def _draw_field(
    field: Field,
    values: np.ndarray,
    patients: np.ndarray,
    real: _Known,
    new: _Known,
    settings: Settings,
    rng: np.random.Generator,
) -> np.ndarray:
    if field.scale is not None:
        scores, places = field.scale.untied(values), segment_of(field.cuts, values)
        chosen = _draw_places(field.cuts, places, scores, patients, real, new, settings, rng)
        return score_at(field.cuts, chosen, rng.random(len(chosen)))
    codes, order = values.astype(int), np.arange(field.size)
    if 2 < field.size <= MANY_LABELS and real.design.size:
        order = order_by_likeness(real.design, codes, field.size)
    cuts, places = cuts_of(np.diff(field.cuts)[order]), np.argsort(order)[codes]
    scores = score_at(cuts, places, 0.5)
    return order[_draw_places(cuts, places, scores, patients, real, new, settings, rng)]


def _draw_places(
    cuts: np.ndarray,
    places: np.ndarray,
    scores: np.ndarray,
    patients: np.ndarray,
    real: _Known,
    new: _Known,
    settings: Settings,
    rng: np.random.Generator,
) -> np.ndarray:
    """Each new row's place among the field's ordered codes or segments."""
    chosen = np.zeros(len(new.features), dtype=int)
    trend, real_centre = fit_trend(real.design, scores, patients, settings)
    # Calibrating on held-out predictions would shrink every slope again.
    fitted_centre = trend.predict(real.design)
    new_centre = trend.predict(new.design)
    pending = [(0, len(cuts) - 1, 0, np.arange(len(places)), np.arange(len(chosen)))]
    while pending:
        low, high, depth, real_rows, new_rows = pending.pop()
        if high - low == 1 or not len(new_rows):
            chosen[new_rows] = low
            continue
        inner = cuts[low + 1 : high]
        middle = low + 1 + int(np.argmin(np.abs(inner - (cuts[low] + cuts[high]) / 2)))
        ranks = cuts[[low, middle, high]]
        share = (ranks[2] - ranks[1]) / (ranks[2] - ranks[0])
        upper = places[real_rows] >= middle
        real_odds = upper_log_odds(real_centre[real_rows], trend.spread, ranks)
        new_odds = upper_log_odds(new_centre[new_rows], trend.spread, ranks)
        shift, slope = fit_line(
            upper, upper_log_odds(fitted_centre[real_rows], trend.spread, ranks)
        )
        odds = shift + slope * new_odds
        # A number's fine detail is mostly noise, while a label may follow a rule at any depth.
        shallow = depth < settings.depth or len(cuts) <= MANY_LABELS
        if shallow and real.features.size and _enough(upper, patients[real_rows], settings):
            odds = odds + tree_odds(
                upper,
                shift + slope * real_odds,
                np.hstack([real.features[real_rows], real_odds[:, None]], dtype=np.float32),
                np.hstack([new.features[new_rows], new_odds[:, None]], dtype=np.float32),
                real.categorical,
                patients[real_rows],
                settings,
                int(rng.integers(2**30)),
            )
        goes_up = toss(odds, share, rng, settings.systematic)
        pending.append((low, middle, depth + 1, real_rows[~upper], new_rows[~goes_up]))
        pending.append((middle, high, depth + 1, real_rows[upper], new_rows[goes_up]))
    return chosen


def _enough(upper: np.ndarray, patients: np.ndarray, settings: Settings) -> bool:
    """Whether trees could fill two leaves, with several patients on either side of the choice."""
    sides = (len(np.unique(patients[side])) for side in (upper, ~upper))
    return len(upper) >= 4 * settings.leaf_rows and min(sides) >= 8
