"""A table's kinds as any model can learn them, and the model's rows turned back.

No model learns from a date's size that clinics close on Sundays, so it is shown the weekday as a
column of its own. Each step changes a row by that row and the request alone, so for a private
model one patient still changes only their own rows. The way back reads synthetic rows only.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gatekeeper.core.clinical_rules import ClinicalRule
from gatekeeper.synthesis.models.job import Job, Sample
from gatekeeper.synthesis.models.recoding.labels import fix_spellings, nest_labels
from gatekeeper.synthesis.models.recoding.quantities import slot_limits
from gatekeeper.synthesis.models.recoding.recoded import Recoded
from gatekeeper.synthesis.models.recoding.times import split_times


def generate_recoded(
    generate: Callable[[Job], Sample], job: Job, rules: Sequence[ClinicalRule] = ()
) -> Sample:
    table = Recoded(job)
    nest_labels(table, rules)
    for step in (fix_spellings, slot_limits, split_times):
        step(table)
    if not table.ways_back:
        return generate(job)
    sample = generate(replace(job, schema=table.schema, train=table.rows))
    return table.restore(sample, np.random.default_rng([job.seed, 2]))
