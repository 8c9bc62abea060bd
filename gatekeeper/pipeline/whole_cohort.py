"""Choosing the winner's rows once more, so that the file answers for the whole cohort.

Every bound was measured on trials, whose non-members the recipe never saw. The released rows come
from the same draw, with as many real figures for each patient, but read from all the patients.
"""

from dataclasses import replace

import numpy as np

from gatekeeper.analyses.figures import aimed_at
from gatekeeper.cohort.storing import cohort_digest, read_cohort, write_cohort
from gatekeeper.core.frozen import Frozen
from gatekeeper.core.record import FinalChoice
from gatekeeper.core.shareable import about
from gatekeeper.core.usefulness import Usefulness
from gatekeeper.pipeline.steps import OnCandidate
from gatekeeper.synthesis.synthesise import Synthetic

_ALARMS = ("top_ranked", "outliers", "copies", "rare_values")


class Chosen(Frozen):
    digest: str  # of the files with the rows that leave
    rule_breaks: int
    choice: FinalChoice


class ChooseForAll(OnCandidate[Chosen]):
    """Choose the rows, and run the alarms and the declared analyses on them."""

    drawn: str  # the digest of the draw, which begins with the candidate's own patients

    def run(self) -> Chosen:
        from gatekeeper.evaluation.attacks.findings import measured
        from gatekeeper.evaluation.attacks.linked_rows import with_linked_rows
        from gatekeeper.evaluation.attempt import finding_or_miss
        from gatekeeper.evaluation.metrics.agreement import estimates_finding
        from gatekeeper.evaluation.weighting import against_bounded

        trial, work, name = self.trial, self.context.work, self.recipe.name
        split, cell = trial.split, trial.split.smallest_cell
        figures = int(self.recipe.figures / np.mean(~split.held_out))
        drawn = Synthetic(read_cohort(work.drawn(name), split.cohort.tables, self.drawn), 0, 0)
        aims = aimed_at(split.cohort, cell, figures)
        made = drawn.steered(trial.synthetic.patient_count, aims, self.context.seed)
        made = replace(made, drawn=None)
        del drawn
        final = replace(trial, synthetic=made.cohort)
        findings = list(with_linked_rows(measured(final, _ALARMS), final))
        if any(analysis.required for analysis in split.schema.analyses):
            whole = against_bounded(final.against_everyone())
            findings.append(finding_or_miss("estimates", lambda: estimates_finding(whole)))
        return Chosen(
            digest=write_cohort(made.cohort, work.final(name)),
            rule_breaks=made.rule_breaks,
            choice=FinalChoice(figures=about(figures, cell), findings=tuple(findings)),
        )

    def is_intact(self, value: Chosen) -> bool:
        path = self.context.work.final(self.recipe.name)
        return cohort_digest(path, self.context.stored.contents.tables) == value.digest


class Describe(OnCandidate[Usefulness]):
    """The figures for the report's charts."""

    final: str | None = None  # the digest of the rows that were chosen for the whole cohort

    def run(self) -> Usefulness:
        from gatekeeper.evaluation.metrics.usefulness import describe

        trial = self.trial
        if self.final is None:
            return describe(trial)
        path = self.context.work.final(self.recipe.name)
        final = replace(trial, synthetic=read_cohort(path, trial.synthetic.tables, self.final))
        return describe(trial, final.against_everyone())
