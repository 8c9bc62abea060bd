"""Proposing the clinical rules that hold in a table.

A rule is proposed only if hardly a row breaks it, and if many patients would break it were its
columns unrelated. It holds no value that fewer than `SMALLEST_CELL` patients share.
"""

import numpy as np
import pandas as pd

from gatekeeper.core.clinical_rules import ClinicalRule
from gatekeeper.core.forms import form_column, part_names
from gatekeeper.core.schema import Schema
from gatekeeper.drafting.propose.arithmetic import ages, derived_columns, derived_under_conditions
from gatekeeper.drafting.propose.bounds import closing_dates, non_negative, orders
from gatekeeper.drafting.propose.equalities import equalities
from gatekeeper.drafting.propose.labels import label_rules, nested_labels
from gatekeeper.drafting.propose.rule_search import RuleSearch

_MOST_OF_A_KIND = 100  # a person has to be able to read the draft


def propose_rules(rows: pd.DataFrame, patients: np.ndarray, schema: Schema) -> list[ClinicalRule]:
    search = RuleSearch(rows, patients, schema)
    aged = ages(search)
    derived = derived_columns(search, aged)
    copies = {frozenset(rule.names) for rule in derived}
    # A mixed column's parts keep together by its forms alone.
    for column in schema.mixed:
        parts = part_names(column.name, column.forms)
        copies |= {frozenset((form_column(column.name), part)) for part in parts}
    equal = [rule for rule in equalities(search) if frozenset((rule.column, rule.to)) not in copies]
    fixed = [rule for rule in label_rules(search) if frozenset(rule.names) not in copies]
    kinds = (
        derived,
        aged,
        fixed,
        nested_labels(search, fixed),
        equal,
        derived_under_conditions(search, [*derived, *aged, *equal]),
        closing_dates(search, [*derived, *aged]),
        [rule for rule in orders(search) if frozenset(rule.names) not in copies],
        non_negative(search),
    )
    return [rule for rules in kinds for rule in rules[:_MOST_OF_A_KIND]]
