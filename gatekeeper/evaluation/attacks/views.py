"""A synthetic table beside the real rows, in each of the forms in which it is attacked."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import clean
from gatekeeper.evaluation.attacks.disguise import telling_columns, undisguised
from gatekeeper.evaluation.encoding import EncodedCohort, Rows, encode_cohort
from gatekeeper.evaluation.trial import Caching, NotApplicable, Split, Trial, domains


@dataclass(frozen=True, eq=False, kw_only=True)
class View(Caching):
    cohort: EncodedCohort
    synthetic: Rows


def released(trial: Trial) -> View:
    """The file as it would leave. The real rows are cleaned too, so that a copy stays equal."""
    return _view(trial.split.cached(cleaned_cohort), trial.rows)


def as_given(trial: Trial) -> tuple[View, ...]:
    """The released view and, of an outside file, the one with its rare values still in place."""
    views = [trial.cached(released)]
    if trial.as_received is not None:
        views.append(_view(trial.split.cached(_parsed_cohort), trial.as_received))
    return tuple(views)


def repaired(trial: Trial) -> tuple[View, ...]:
    """The file with any shifted, relabelled or blanked column undone. Empty if it has none."""
    split = trial.split
    received = trial.as_received
    view = trial.cached(as_given)[-1]
    cohort, rows = view.cohort, view.synthetic
    kept = telling_columns(cohort, rows)
    if 0 < len(kept) < len(cohort.scales):
        real = _cleaned_rows(split) if received is None else _parsed_rows(split)
        cohort = encode_cohort(split, real[kept])
        rows = cohort.encode(trial.rows if received is None else received)
    mended = undisguised(cohort, rows)
    if cohort is view.cohort and np.array_equal(mended.levels, rows.levels):
        return ()
    return (View(cohort=cohort, synthetic=mended),)


def distinct(view: View) -> Rows:
    """Each synthetic row once, so that repeating a copy cannot make it look ordinary."""
    firsts = np.unique(view.synthetic.fingerprints(), return_index=True)[1]
    return view.synthetic if len(firsts) == len(view.synthetic) else view.synthetic.take(firsts)


def _view(cohort: EncodedCohort, frame: pd.DataFrame) -> View:
    if frame.empty:
        raise NotApplicable("The synthetic table has no rows.")
    return View(cohort=cohort, synthetic=cohort.encode(frame))


def _parsed_rows(split: Split) -> pd.DataFrame:
    sides = [side for side in (split.train, split.holdout) if len(side)]
    return pd.concat([side[split.schema.names] for side in sides], ignore_index=True)


def _cleaned_rows(split: Split) -> pd.DataFrame:
    return clean(_parsed_rows(split), split.schema, split.cached(domains)).rows


def _parsed_cohort(split: Split) -> EncodedCohort:
    return encode_cohort(split, _parsed_rows(split))


def cleaned_cohort(split: Split) -> EncodedCohort:
    return encode_cohort(split, _cleaned_rows(split))
