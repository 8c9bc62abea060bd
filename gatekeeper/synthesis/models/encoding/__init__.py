"""The reversible encoding of a table, in two stages.

`kinds` and `times` turn what the request says of a column into plain columns, for every model.
`table` then learns each column's codes or scale from the rows. A private model may not, and learns
its levels from noisy counts in `private.coded_table`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gatekeeper.core.clinical_rules import ClinicalRule
from gatekeeper.synthesis.models.encoding.kinds import (
    Recoded,
    fix_spellings,
    nest_labels,
    slot_limits,
)
from gatekeeper.synthesis.models.encoding.times import split_times
from gatekeeper.synthesis.models.job import Job, Sample


def generate_recoded(
    generate: Callable[[Job], Sample], job: Job, rules: Sequence[ClinicalRule] = ()
) -> Sample:
    """Show the model plain columns, and return its rows in the request's."""
    table = Recoded(job)
    nest_labels(table, rules)
    for step in (fix_spellings, slot_limits, split_times):
        step(table)
    if not table.ways_back:
        return generate(job)
    sample = generate(replace(job, schema=table.schema, train=table.rows))
    return table.restore(sample, np.random.default_rng([job.seed, 2]))
