"""Labels that follow from another column's, and labels whose spelling the rows chose."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from gatekeeper.cohort.rules.checking import usual_parents
from gatekeeper.core.clinical_rules import ClinicalRule, Nested
from gatekeeper.formats.private_spelling import fixed_spelling
from gatekeeper.synthesis.models.recoding.recoded import Recoded, Values


def nest_labels(table: Recoded, rules: Sequence[ClinicalRule]) -> None:
    """Each label gets its parent from the training rows, which a private model may not read."""
    if table.private:
        return
    nested = [rule for rule in rules if isinstance(rule, Nested)]
    # The coarsest first, since the way back then starts with the finest.
    for rule in sorted(nested, key=lambda rule: len(pd.unique(table.real[rule.column]))):
        parents = usual_parents(table.real[rule.column], table.real[rule.within])
        table.ways_back.append(partial(_relabel, rule.column, rule.within, parents))


def fix_spellings(table: Recoded) -> None:
    """A private model is shown `250`, whether the other rows had it read as `250` or `250.0`.

    Its labels get the cohort's spelling back for the audit, and lose it again on writing.
    """
    for column in table.job.schema.columns:
        if not (table.private and column.is_categorical):
            continue
        labels = pd.Series(table.real[column.name], dtype=object)
        declared = column.public.categories
        spellings = [*(declared or ()), *labels.value_counts().index[::-1]]
        fixed = {label: fixed_spelling(label, column) for label in spellings}
        if all(label == text for label, text in fixed.items()):
            continue
        public = {"categories": declared and tuple(fixed[label] for label in declared)}
        shown = labels.map(fixed.get).to_numpy(object)
        table.show(column.name, shown, public=column.public.model_copy(update=public))
        usual = {fixed[label]: label for label in spellings}
        table.ways_back.append(partial(_relabel, column.name, column.name, usual))


def _relabel(
    given: str, name: str, labels: Mapping[str, str], drawn: Values, _: np.random.Generator
) -> None:
    wanted = pd.Series(drawn[given], dtype=object).map(labels).to_numpy(object)
    drawn[name] = np.where(pd.notna(wanted) & pd.notna(drawn[name]), wanted, drawn[name])
