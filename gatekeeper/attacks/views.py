"""A synthetic table beside the real rows, in each of the forms in which it is attacked."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.attacks.disguise import telling_columns, undisguised
from gatekeeper.attacks.encoding import EncodedCohort, Rows, encode_cohort
from gatekeeper.core.schema import Domain
from gatekeeper.data.clean import clean, learn_domains
from gatekeeper.measuring.comparison import Caching, Comparison, NotApplicable, RealData


@dataclass(frozen=True, eq=False, kw_only=True)
class View(Caching):
    cohort: EncodedCohort
    synthetic: Rows


def released(comparison: Comparison) -> View:
    """The file as it would leave. The real rows are cleaned too, so that a copy stays equal."""
    return _view(comparison.real_data.cached(cleaned_cohort), comparison.rows)


def as_given(comparison: Comparison) -> tuple[View, ...]:
    """The released view and, of an outside file, the one with its rare values still in place."""
    views = [comparison.cached(released)]
    if comparison.as_received is not None:
        views.append(_view(comparison.real_data.cached(_parsed_cohort), comparison.as_received))
    return tuple(views)


def repaired(comparison: Comparison) -> tuple[View, ...]:
    """The file with any shifted, relabelled or blanked column undone. Empty if it has none."""
    real_data = comparison.real_data
    received = comparison.as_received
    view = comparison.cached(as_given)[-1]
    cohort, rows = view.cohort, view.synthetic
    kept = telling_columns(cohort, rows)
    if 0 < len(kept) < len(cohort.scales):
        real = _cleaned_rows(real_data) if received is None else _parsed_rows(real_data)
        cohort = encode_cohort(real_data, real[kept])
        rows = cohort.encode(comparison.rows if received is None else received)
    mended = undisguised(cohort, rows)
    if cohort is view.cohort and np.array_equal(mended.levels, rows.levels):
        return ()
    return (View(cohort=cohort, synthetic=mended),)


def distinct(view: View) -> Rows:
    """Each synthetic row once, so that repeating a copy cannot make it look ordinary."""
    return view.synthetic.take(np.unique(view.synthetic.fingerprints(), return_index=True)[1])


def domains(real_data: RealData) -> dict[str, Domain]:
    return learn_domains(
        real_data.train, real_data.train_patients, real_data.schema, real_data.smallest_cell
    )


def _view(cohort: EncodedCohort, frame: pd.DataFrame) -> View:
    if frame.empty:
        raise NotApplicable("The synthetic table has no rows.")
    return View(cohort=cohort, synthetic=cohort.encode(frame))


def _parsed_rows(real_data: RealData) -> pd.DataFrame:
    sides = [side for side in (real_data.train, real_data.holdout) if len(side)]
    return pd.concat([side[real_data.schema.names] for side in sides], ignore_index=True)


def _cleaned_rows(real_data: RealData) -> pd.DataFrame:
    return clean(_parsed_rows(real_data), real_data.schema, real_data.cached(domains)).rows


def _parsed_cohort(real_data: RealData) -> EncodedCohort:
    return encode_cohort(real_data, _parsed_rows(real_data))


def cleaned_cohort(real_data: RealData) -> EncodedCohort:
    return encode_cohort(real_data, _cleaned_rows(real_data))
