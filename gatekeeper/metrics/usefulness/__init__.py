"""What a file is good for. This goes to the recipient, so it shows only whole cells of patients."""

import warnings

from gatekeeper.core.usefulness import Usefulness
from gatekeeper.metrics.context import Subject
from gatekeeper.metrics.usefulness.effects import effects
from gatekeeper.metrics.usefulness.prediction import detection_auc, subgroups, task
from gatekeeper.metrics.usefulness.shapes import associations, distributions


def describe(subject: Subject) -> Usefulness:
    """A part that this table cannot support is left empty."""
    if subject.rows.empty:
        return Usefulness()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a library's warning can quote a patient's value
        return Usefulness(
            task=task(subject),
            detection_auc=detection_auc(subject),
            subgroups=subgroups(subject),
            effects=effects(subject),
            distributions=distributions(subject),
            associations=associations(subject),
        )
