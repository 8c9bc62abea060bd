"""A synthetic table beside the real rows, in each of the forms in which it is attacked."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.core.schema import Domain
from gatekeeper.data.clean import clean, learn_domains
from gatekeeper.metrics.attacks.disguise import telling_columns, undisguised
from gatekeeper.metrics.attacks.encoding import Cohort, Rows, encode_cohort
from gatekeeper.metrics.context import NotApplicable, Reference, Remembering, Subject


@dataclass(frozen=True, eq=False, kw_only=True)
class View(Remembering):
    cohort: Cohort
    synthetic: Rows


def released(subject: Subject) -> View:
    """The file as it would leave. The real rows are cleaned too, so that a copy stays equal."""
    return _view(subject.reference.once(_cleaned_cohort), subject.rows)


def as_given(subject: Subject) -> tuple[View, ...]:
    """The released view and, of an outside file, the one with its rare values still in place."""
    views = [subject.once(released)]
    if subject.as_received is not None:
        views.append(_view(subject.reference.once(_parsed_cohort), subject.as_received))
    return tuple(views)


def repaired(subject: Subject) -> tuple[View, ...]:
    """The file with any shifted, relabelled or blanked column undone. Empty if it has none."""
    reference = subject.reference
    received = subject.as_received
    view = subject.once(as_given)[-1]
    cohort, rows = view.cohort, view.synthetic
    kept = telling_columns(cohort, rows)
    if 0 < len(kept) < len(cohort.scales):
        real = _cleaned_rows(reference) if received is None else _parsed_rows(reference)
        cohort = encode_cohort(reference, real[kept])
        rows = cohort.encode(subject.rows if received is None else received)
    mended = undisguised(cohort, rows)
    if cohort is view.cohort and np.array_equal(mended.levels, rows.levels):
        return ()
    return (View(cohort=cohort, synthetic=mended),)


def distinct(view: View) -> Rows:
    """Each synthetic row once, so that repeating a copy cannot make it look ordinary."""
    return view.synthetic.take(np.unique(view.synthetic.fingerprints(), return_index=True)[1])


def domains(reference: Reference) -> dict[str, Domain]:
    return learn_domains(
        reference.train, reference.train_patients, reference.schema, reference.smallest_cell
    )


def _view(cohort: Cohort, frame: pd.DataFrame) -> View:
    if frame.empty:
        raise NotApplicable("The synthetic table has no rows.")
    return View(cohort=cohort, synthetic=cohort.encode(frame))


def _parsed_rows(reference: Reference) -> pd.DataFrame:
    sides = [side for side in (reference.train, reference.holdout) if len(side)]
    return pd.concat([side[reference.schema.names] for side in sides], ignore_index=True)


def _cleaned_rows(reference: Reference) -> pd.DataFrame:
    return clean(_parsed_rows(reference), reference.schema, reference.once(domains)).rows


def _parsed_cohort(reference: Reference) -> Cohort:
    return encode_cohort(reference, _parsed_rows(reference))


def _cleaned_cohort(reference: Reference) -> Cohort:
    return encode_cohort(reference, _cleaned_rows(reference))
